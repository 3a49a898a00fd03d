/* The page, put together from the files in page/. */
#pragma once

#include "base/buffer.h"

/* Appends the page, and a Content-Security-Policy that allows its own style and script alone. */
MUST_CHECK bool page_assemble(struct buffer *html, struct buffer *policy, struct error *error);
