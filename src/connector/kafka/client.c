#include "connector/kafka/client.h"

#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>

#define PREFIX "kafka."
#define TOPIC_NAME_MAX_BYTES 249
/* librdkafka repeats the same complaint only every 30 s. */
#define TROUBLE_MAX_AGE_MS 45000

static const struct kafka_setting COMMON[] = {
    {"client.id", "pawl"},
    {"allow.auto.create.topics", "false"},
    {"reconnect.backoff.max.ms", "1000"},
    {"socket.keepalive.enable", "true"},
    {"socket.nagle.disable", "true"},
    {"log.thread.name", "false"},
    {NULL, NULL},
};
static const struct kafka_setting FOR_CONSUMERS[] = {
    {"isolation.level", "read_committed"},
    {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"},
    {"auto.offset.reset", "error"},
    {NULL, NULL},
};
static const struct kafka_setting FOR_PRODUCERS[] = {{"partitioner", "murmur2_random"},
                                                     {NULL, NULL}};

/* With their other names. */
static const char *const RESERVED[] = {
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "enable.partition.eof",
    "enabled_events",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "isolation.level",
    "log.queue",
    "metadata.broker.list",
    "offset.store.method",
    "partition.assignment.strategy",
    "partitioner",
    "queuing.strategy",
    "request.required.acks",
    "test.mock.num.brokers",
    "transactional.id",
};

bool kafka_is_setting(const struct option *option)
{
    return slice_starts_with(slice_of(option->name), slice_of(PREFIX));
}

/* librdkafka also takes a topic's settings with "topic." before them. */
static bool is_reserved(const char *name)
{
    if (slice_starts_with(slice_of(name), slice_of("topic.")))
        name += strlen("topic.");
    for (size_t i = 0; i < COUNT_OF(RESERVED); i++) {
        if (strcmp(name, RESERVED[i]) == 0)
            return true;
    }
    return false;
}

/* librdkafka's own words would show the value. */
static bool apply_option(const struct kafka_library *library, rd_kafka_conf_t *settings,
                         const struct option *option, struct error *error)
{
    const char *name = option->name + strlen(PREFIX);
    struct excerpt shown = excerpt_of(slice_of(option->name));
    if (is_reserved(name)) {
        error_set(error, ERROR_INVALID, "%s: \"%s\" cannot be set, since Pawl sets it itself",
                  option->place, shown.text);
        return FAIL_HINT(error, "remove it");
    }
    char reason[256];
    rd_kafka_conf_res_t result =
        library->conf_set(settings, name, option->value, reason, sizeof reason);
    if (result == RD_KAFKA_CONF_OK)
        return true;
    error_set(error, ERROR_INVALID, "%s: librdkafka %s %s \"%s\"", option->place,
              library->version_str(),
              result == RD_KAFKA_CONF_UNKNOWN ? "has no setting" : "does not take this value for",
              shown.text);
    return FAIL_HINT(error, "librdkafka's CONFIGURATION.md lists the settings and their values");
}

static bool apply_options(const struct kafka_library *library, rd_kafka_conf_t *settings,
                          struct option_list options, struct error *error)
{
    for (size_t i = 0; i < options.count; i++) {
        if (kafka_is_setting(&options.options[i]))
            TRY(apply_option(library, settings, &options.options[i], error));
    }
    return true;
}

static bool apply(const struct kafka_library *library, rd_kafka_conf_t *settings,
                  const struct kafka_setting *list, struct error *error)
{
    for (char reason[256]; list && list->name; list++) {
        if (library->conf_set(settings, list->name, list->value, reason, sizeof reason) !=
            RD_KAFKA_CONF_OK)
            return FAIL(error, ERROR_INVALID, "librdkafka %s: %s", library->version_str(), reason);
    }
    return true;
}

bool kafka_check_settings(struct option_list options, struct error *error)
{
    struct kafka_library library;
    TRY(kafka_library_load(&library, error));
    rd_kafka_conf_t *settings = library.conf_new();
    bool ok = apply_options(&library, settings, options, error);
    library.conf_destroy(settings);
    return ok;
}

bool kafka_is_topic_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return size && !name[size] && size <= TOPIC_NAME_MAX_BYTES && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

bool kafka_check_options(const struct relation *relation, const char *const *known,
                         size_t required_count, struct error *error)
{
    struct option *own = calloc(relation->options.count + 1, sizeof *own);
    if (!own)
        return FAIL_MEMORY(error);
    struct relation plain = *relation;
    plain.options = (struct option_list){.options = own};
    for (size_t i = 0; i < relation->options.count; i++) {
        if (!kafka_is_setting(&relation->options.options[i]))
            own[plain.options.count++] = relation->options.options[i];
    }
    bool ok = connector_check_options(&plain, known, required_count, error);
    free(own);
    TRY(ok);
    const struct option *topic = option_find(relation->options, "topic");
    if (topic && !kafka_is_topic_name(topic->value)) {
        error_set(error, ERROR_INVALID, "%s: \"%s\" cannot be the name of a topic", topic->place,
                  excerpt_of(slice_of(topic->value)).text);
        return FAIL_HINT(error,
                         "use up to 249 ASCII letters, digits, dots, dashes and underscores");
    }
    return kafka_check_settings(relation->options, error);
}

static bool is_secret(const struct option *option)
{
    static const char *const parts[] = {"password", "passphrase", "secret",
                                        "username", ".pem",       ".config"};
    for (size_t i = 0; kafka_is_setting(option) && i < COUNT_OF(parts); i++) {
        if (strstr(option->name, parts[i]))
            return *option->value != '\0';
    }
    return false;
}

/* Copies what librdkafka or a broker said, as one line, with stars for secrets. */
static void copy_clean(const struct kafka_client *client, const char *from, char *to,
                       size_t capacity)
{
    size_t size = 0;
    while (*from && size + sizeof "***" < capacity) {
        size_t secret_size = 0;
        for (size_t i = 0; i < client->options.count; i++) {
            const struct option *option = &client->options.options[i];
            if (is_secret(option) && strncmp(from, option->value, strlen(option->value)) == 0)
                secret_size = MAX(secret_size, strlen(option->value));
        }
        if (secret_size) {
            memset(to + size, '*', 3);
            size += 3;
            from += secret_size;
        } else {
            to[size++] = (char)(*from >= ' ' && *from <= '~' ? *from : ' ');
            from++;
        }
    }
    to[size] = '\0';
}

/* Any of librdkafka's threads calls this. */
static void take_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    bool is_trouble = handle && level <= LOG_INFO && strcmp(facility, "FAIL") == 0;
    struct kafka_client *client = is_trouble ? kafka_library_find_opaque(handle, facility) : NULL;
    if (!client)
        return;
    pthread_mutex_lock(&client->mutex);
    copy_clean(client, text, client->trouble, sizeof client->trouble);
    /* How long it took differs each time, and would make one problem look like many. */
    char *timing = strstr(client->trouble, " (after ");
    if (timing)
        *timing = '\0';
    client->troubled_at_ms = clock_steady_ms();
    pthread_mutex_unlock(&client->mutex);
}

/* The log has told of these already, and a fatal one fails the next call. */
static void take_error(rd_kafka_t *handle, int code, const char *reason, void *context)
{
    (void)handle, (void)code, (void)reason, (void)context;
}

static bool start(struct kafka_client *client, const struct kafka_config *config,
                  rd_kafka_conf_t *settings, struct error *error)
{
    const struct kafka_library *library = &client->library;
    const struct kafka_setting address[] = {{"bootstrap.servers", config->brokers}, {NULL, NULL}};
    library->conf_set_opaque(settings, client);
    library->conf_set_log_cb(settings, take_log);
    library->conf_set_error_cb(settings, take_error);
    TRY(apply(library, settings, address, error) && apply(library, settings, COMMON, error));
    TRY(apply(library, settings, config->type == RD_KAFKA_CONSUMER ? FOR_CONSUMERS : FOR_PRODUCERS,
              error));
    TRY(apply(library, settings, config->defaults, error));
    TRY(apply_options(library, settings, config->options, error));
    TRY(apply(library, settings, config->fixed, error));
    if (config->prepare)
        config->prepare(library, settings);
    char reason[512], clean[512];
    if ((client->handle = library->new (config->type, settings, reason, sizeof reason)))
        return true;
    copy_clean(client, reason, clean, sizeof clean);
    error_set(error, ERROR_INVALID, "cannot make a Kafka client: %s", clean);
    return FAIL_HINT(error, "check the \"kafka.\" settings");
}

struct kafka_client *kafka_client_open(const struct kafka_config *config, struct error *error)
{
    struct kafka_client *client = malloc(sizeof *client);
    if (!client)
        return FAIL_MEMORY_NULL(error);
    *client = (struct kafka_client){
        .context = config->context,
        .brokers = config->brokers,
        .options = config->options,
        .stopping = config->stopping,
        .is_polled_by_owner = config->prepare || config->type == RD_KAFKA_CONSUMER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    if (kafka_library_load(&client->library, error)) {
        rd_kafka_conf_t *settings = client->library.conf_new();
        if (start(client, config, settings, error))
            return client;
        client->library.conf_destroy(settings);
    }
    free(client);
    return NULL;
}

void kafka_client_close(struct kafka_client *client)
{
    if (!client)
        return;
    client->library.destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

enum error_kind kafka_error_kind(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR__FENCED:
    case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
    case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH:
    case RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID:
    case RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION:
    case RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID:
    case RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP:
        return ERROR_BUSY;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return ERROR_DATA;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_TOPIC_DELETION_DISABLED:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        return ERROR_INVALID;
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        return ERROR_DAMAGED;
    default:
        return ERROR_IO;
    }
}

bool kafka_error_skips_records(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__BAD_MSG || code == RD_KAFKA_RESP_ERR__BAD_COMPRESSION ||
           code == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED;
}

bool kafka_client_has_trouble(struct kafka_client *client, int64_t since_ms)
{
    pthread_mutex_lock(&client->mutex);
    bool has_trouble = *client->trouble && client->troubled_at_ms >= since_ms;
    pthread_mutex_unlock(&client->mutex);
    return has_trouble;
}

bool kafka_fail(struct kafka_client *client, rd_kafka_resp_err_t code, const char *detail,
                struct error *error, const char *what, ...)
{
    char action[400], reason[sizeof client->trouble];
    va_list arguments;
    va_start(arguments, what);
    (void)vsnprintf(action, sizeof action, what, arguments);
    va_end(arguments);
    copy_clean(client, detail && *detail ? detail : client->library.err2str(code), reason,
               sizeof reason);
    if (kafka_error_kind(code) != ERROR_IO)
        return FAIL(error, kafka_error_kind(code), "%s: %s", action, reason);
    /* Negative codes are the client's own, such as a time-out, and do not say why. */
    if (code < 0 && kafka_client_has_trouble(client, clock_steady_ms() - TROUBLE_MAX_AGE_MS)) {
        pthread_mutex_lock(&client->mutex);
        memcpy(reason, client->trouble, sizeof reason);
        pthread_mutex_unlock(&client->mutex);
    }
    error_set(error, ERROR_IO, "%s at %s: %s", action, excerpt_of(slice_of(client->brokers)).text,
              reason);
    if (code < 0)
        error_set_hint(
            error, "check that the brokers are up, and the \"kafka.\" settings for TLS and SASL");
    return false;
}
