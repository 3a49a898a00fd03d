#include "base/socket.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/forks.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 128

/* An address holds only about 100 bytes, so a longer path goes through its folder's descriptor. */
static bool address_in(const struct file *folder, const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int room = sizeof address->sun_path;
    return snprintf(address->sun_path, (size_t)room, "%s/%s", folder->path, name) < room ||
           snprintf(address->sun_path, (size_t)room, "/proc/self/fd/%d/%s", folder->descriptor,
                    name) < room;
}

bool socket_listen(const char *folder, const char *name, int *listener, struct error *error)
{
    struct path path = path_of("%s/%s", folder, name);
    struct file base;
    struct sockaddr_un address;
    TRY(path_remove(path.text, error) && file_open(&base, folder, FILE_READ, error));
    forks_suspend();
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Nobody can connect before listen, by which time the mode is right. */
    bool ok = (*listener >= 0 && address_in(&base, name, &address) &&
               bind(*listener, (struct sockaddr *)&address, sizeof address) == 0 &&
               chmod(path.text, 0600) == 0 && listen(*listener, BACKLOG) == 0) ||
              FAIL_SYSTEM(error, "cannot listen on %s", path.text);
    ok = ok && forks_withhold(*listener, error);
    forks_resume();
    file_close(&base);
    if (!ok)
        socket_close(listener);
    return ok;
}

static bool is_from_owner(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

/* If a child kept the connection, its client would not see this process die. */
int socket_accept(int listener)
{
    struct error unreported;
    forks_suspend();
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0 && !(is_from_owner(connection) && forks_withhold(connection, &unreported)))
        socket_close(&connection);
    forks_resume();
    return connection;
}

bool socket_connect(const char *folder, const char *name, int *connection, struct error *error)
{
    struct file base;
    struct sockaddr_un address;
    *connection = -1;
    TRY(file_open(&base, folder, FILE_READ, error));
    *connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = *connection >= 0 && address_in(&base, name, &address) &&
                     connect(*connection, (struct sockaddr *)&address, sizeof address) == 0;
    bool ok = connected || errno == ENOENT || errno == ECONNREFUSED || errno == EINTR ||
              FAIL_SYSTEM(error, "cannot connect to %s/%s", folder, name);
    file_close(&base);
    if (!connected)
        socket_close(connection);
    return ok;
}

bool socket_send(int connection, struct slice bytes, struct error *error)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(
            send(connection, bytes.data + done, bytes.size - done, MSG_NOSIGNAL));
        if (sent < 0)
            return FAIL_SYSTEM(error, "cannot write to the control socket");
        done += (size_t)sent;
    }
    return true;
}

static bool wait_readable(int connection, int64_t deadline_ms)
{
    for (int64_t left_ms; (left_ms = deadline_ms - clock_steady_ms()) > 0;) {
        struct pollfd watched = {.fd = connection, .events = POLLIN};
        int ready = poll(&watched, 1, (int)MIN(left_ms, INT_MAX));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0;
    }
    errno = ETIMEDOUT;
    return false;
}

bool socket_receive(int connection, void *to, size_t size, int64_t deadline_ms, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = wait_readable(connection, deadline_ms)
                          ? TEMP_FAILURE_RETRY(recv(connection, (char *)to + done, size - done, 0))
                          : -1;
        if (got == 0)
            errno = ECONNRESET;
        if (got <= 0)
            return FAIL_SYSTEM(error, "cannot read from the control socket");
        done += (size_t)got;
    }
    return true;
}

bool socket_is_cut(int connection)
{
    struct pollfd watched = {.fd = connection, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

void socket_interrupt(int connection)
{
    /* Fails only if the connection has ended already. */
    (void)shutdown(connection, SHUT_RDWR);
}

void socket_close(int *socket)
{
    if (*socket >= 0)
        forks_close(*socket);
    *socket = -1;
}
