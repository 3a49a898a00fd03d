#include "base/pages.h"

#include "base/file.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK_BYTES (8 * MIB)
#define PAGES_PER_BLOCK (BLOCK_BYTES / PAGE_BYTES)

void page_pool_init(struct page_pool *pool)
{
    *pool = (struct page_pool){0};
    monitor_init(&pool->monitor);
}

void page_pool_destroy(struct page_pool *pool)
{
    for (size_t i = 0; i < BUFFER_COUNT(&pool->blocks, void *); i++)
        (void)munmap(BUFFER_ITEMS(&pool->blocks, void *)[i], BLOCK_BYTES);
    buffer_free(&pool->blocks);
    buffer_free(&pool->free);
    monitor_destroy(&pool->monitor);
}

static bool add_block(struct page_pool *pool)
{
    size_t blocks = BUFFER_COUNT(&pool->blocks, void *);
    if (!buffer_reserve(&pool->blocks, sizeof(void *)) ||
        !buffer_reserve(&pool->free, (blocks + 1) * PAGES_PER_BLOCK * sizeof(void *)))
        return false;
    char *block =
        mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return false;
    /* Only a hint. Huge pages make random access cheaper, but would bloat a small pool. */
    if (blocks > 0)
        (void)madvise(block, BLOCK_BYTES, MADV_HUGEPAGE);
    buffer_put_pointer(&pool->blocks, block);
    for (size_t i = PAGES_PER_BLOCK; i > 0; i--)
        buffer_put_pointer(&pool->free, block + (i - 1) * PAGE_BYTES);
    pool->released = PAGES_PER_BLOCK;
    return true;
}

void *page_take(struct page_pool *pool)
{
    void *page = NULL;
    monitor_enter(&pool->monitor);
    if (pool->free.size || add_block(pool)) {
        pool->free.size -= sizeof page;
        size_t left = BUFFER_COUNT(&pool->free, void *);
        page = BUFFER_ITEMS(&pool->free, void *)[left];
        pool->released = MIN(pool->released, left);
    }
    monitor_leave(&pool->monitor);
    return page;
}

void page_return(struct page_pool *pool, void *page)
{
    monitor_enter(&pool->monitor);
    buffer_put_pointer(&pool->free, page);
    monitor_leave(&pool->monitor);
}

void page_pool_release(struct page_pool *pool)
{
    monitor_enter(&pool->monitor);
    /* If the system declines, the page merely stays resident. */
    for (; pool->released < BUFFER_COUNT(&pool->free, void *); pool->released++)
        (void)madvise(BUFFER_ITEMS(&pool->free, void *)[pool->released], PAGE_BYTES, MADV_DONTNEED);
    monitor_leave(&pool->monitor);
}

size_t process_resident_bytes(void)
{
    struct buffer sizes = {0};
    struct error unknown;
    size_t pages = 0;
    if (file_read_all("/proc/self/statm", KIB, &sizes, &unknown) && buffer_string(&sizes))
        pages = strtoul(sizes.data + strcspn(sizes.data, " "), NULL, 10);
    buffer_free(&sizes);
    return pages * (size_t)getpagesize();
}

void process_release_memory(void)
{
    (void)malloc_trim(0);
}
