/* Equal pages of memory, shared by threads. Unlike malloc's, a page that one thread frees can be
 * used by any other, so the total stays at what is in use. */
#pragma once

#include "base/buffer.h"
#include "base/thread.h"

#define PAGE_BYTES (16 * KIB)

struct page_pool {
    struct monitor monitor;
    struct buffer blocks; /* the address of each mapping */
    struct buffer free;   /* the address of each free page; has room for all pages */
    size_t released;      /* how many of the first free pages take no memory */
};

void page_pool_init(struct page_pool *pool);
void page_pool_destroy(struct page_pool *pool);

/* Not zeroed. NULL when memory runs out. */
MUST_CHECK void *page_take(struct page_pool *pool);
void page_return(struct page_pool *pool, void *page);

/* Gives the free pages' memory back to the system. */
void page_pool_release(struct page_pool *pool);

/* The whole process's resident memory, or 0 if the system does not tell. */
size_t process_resident_bytes(void);
/* Gives back to the system what malloc holds and nobody uses. */
void process_release_memory(void);
