#include "sql/parse_equal.h"

#include <string.h>

static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_STRING:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    default: /* libpg_query's other types are integers, enums and booleans of this size */
        return sizeof(uint32_t);
    }
}

static bool same_value(ProtobufCType type, const void *a, const void *b)
{
    if (type == PROTOBUF_C_TYPE_MESSAGE)
        return parse_equal(*(ProtobufCMessage *const *)a, *(ProtobufCMessage *const *)b);
    if (type == PROTOBUF_C_TYPE_STRING)
        return strcmp(*(char *const *)a, *(char *const *)b) == 0;
    return memcmp(a, b, value_size(type)) == 0;
}

static const void *member_at(const ProtobufCMessage *message, size_t offset)
{
    return (const char *)message + offset;
}

/* Gives the values that a message has in a field: a list, one, or none if a oneof has another. */
static size_t list_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                          const char **values)
{
    const void *member = member_at(message, field->offset);
    const void *quantifier = member_at(message, field->quantifier_offset);
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
    *values = is_list ? *(const char *const *)member : member;
    if (is_list)
        return *(const size_t *)quantifier;
    return !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
           *(const uint32_t *)quantifier == field->id;
}

static bool same_field(const ProtobufCMessage *a, const ProtobufCMessage *b,
                       const ProtobufCFieldDescriptor *field)
{
    const char *ours;
    const char *theirs;
    size_t size = value_size(field->type);
    size_t count = list_values(a, field, &ours);
    bool is_same = count == list_values(b, field, &theirs);
    for (size_t i = 0; is_same && i < count; i++)
        is_same = same_value(field->type, ours + i * size, theirs + i * size);
    return is_same;
}

bool parse_equal(const ProtobufCMessage *a, const ProtobufCMessage *b)
{
    if (a == b || !a || !b)
        return a == b;
    const ProtobufCMessageDescriptor *type = a->descriptor;
    bool is_same = type == b->descriptor;
    for (const ProtobufCFieldDescriptor *field = type->fields;
         is_same && field < type->fields + type->n_fields; field++)
        is_same = same_field(a, b, field) || strcmp(field->name, "location") == 0;
    return is_same;
}
