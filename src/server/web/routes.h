/* What a request is answered with. */
#pragma once

#include "server/web/board.h"
#include "server/web/guard.h"
#include "server/web/http.h"

struct routes {
    struct board *board;
    struct guard guard;
    struct buffer page_policy; /* the Content-Security-Policy, with a zero byte after it */
};

/* Its context is a struct routes. */
http_answer routes_answer;
