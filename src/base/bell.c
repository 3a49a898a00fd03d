#include "base/bell.h"

#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool bell_open(struct bell *bell, struct error *error)
{
    bell->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bell->is_open = bell->descriptor >= 0;
    return bell->is_open || FAIL_SYSTEM(error, "cannot create an event descriptor");
}

void bell_close(struct bell *bell)
{
    if (bell->is_open)
        close(bell->descriptor);
    bell->is_open = false;
}

void bell_ring(const struct bell *bell)
{
    int saved = errno;
    /* Fails only when the counter is full, and then the bell is ringing already. */
    (void)eventfd_write(bell->descriptor, 1);
    errno = saved;
}

bool bell_wait(const struct bell *bell, struct pollfd *watched, size_t count, int64_t deadline_ms,
               struct error *error)
{
    int64_t now_ms = clock_steady_ms();
    int64_t timeout_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
    watched[0] = (struct pollfd){.fd = bell->descriptor, .events = POLLIN};
    if (poll(watched, count, (int)MIN(timeout_ms, INT_MAX)) < 0)
        return errno == EINTR || FAIL_SYSTEM(error, "cannot wait for input");
    eventfd_t rings;
    return !watched[0].revents || eventfd_read(bell->descriptor, &rings) == 0 ||
           FAIL_SYSTEM(error, "cannot read an event descriptor");
}
