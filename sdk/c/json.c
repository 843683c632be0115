#include "json.h"

#include <stdlib.h>
#include <string.h>

static bool is_gap(char c) {
    return c == ',' || c == ':' || c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static bool is_close(char c) { return c == '}' || c == ']'; }

/* The first value in [at, end), or a missing one if its container ends first. */
static cg_json scan(const char *at, const char *end) {
    while (at < end && is_gap(*at)) at++;
    const char *start = at;
    for (size_t depth = 0; at < end; at++) {
        if (depth == 0 && (is_gap(*at) || is_close(*at))) break;
        if (*at == '"') {
            for (at++; at < end && *at != '"'; at++) {
                if (*at == '\\' && at + 1 < end) at++;
            }
            if (at == end) return (cg_json){0};
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (is_close(*at)) {
            depth--;
        }
    }
    return at == start ? (cg_json){0} : (cg_json){start, (size_t)(at - start)};
}

static cg_json after(cg_json parent, cg_json child) {
    return scan(child.text ? child.text + child.length : parent.text + 1, parent.text + parent.length);
}

/* Yields the bytes that a JSON string stands for. */
typedef struct {
    const char *at, *end;
    uint32_t rest;    /* The code point of the last \u escape, */
    unsigned pending; /* and how many of its UTF-8 bytes are still to come. */
} decoder;

enum { END = -1 };

static decoder decoder_of(cg_json string) {
    return (decoder){string.text + 1, string.text + string.length - 1, 0, 0};
}

static uint32_t read_hex(decoder *d) {
    uint32_t unit = 0;
    for (int i = 0; i < 4 && d->at < d->end; i++) {
        char digit = *d->at++;
        unit = unit << 4 | (uint32_t)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return unit;
}

static int start_code_point(decoder *d) {
    uint32_t point = read_hex(d);
    if (point >= 0xD800 && point < 0xDC00 && d->end - d->at >= 6) {
        d->at += 2;
        point = 0x10000 + ((point & 0x3FF) << 10 | (read_hex(d) & 0x3FF));
    }
    static const uint8_t lead[] = {0, 0xC0, 0xE0, 0xF0};
    d->rest = point;
    d->pending = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    return (uint8_t)(lead[d->pending] | point >> (6 * d->pending));
}

static int next_byte(decoder *d) {
    if (d->pending) return 0x80 | (d->rest >> (6 * --d->pending) & 0x3F);
    if (d->at >= d->end) return END;
    unsigned char byte = (unsigned char)*d->at++;
    if (byte != '\\') return byte;
    switch (byte = (unsigned char)*d->at++) {
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'u': return start_code_point(d);
    default: return byte;
    }
}

static int lower(int byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; }

static int next_folded(decoder *d) {
    int byte = next_byte(d);
    decoder ahead = *d;
    int plain = byte == 0xC5 && next_byte(&ahead) == 0xBF                                ? 's'
                : byte == 0xE2 && next_byte(&ahead) == 0x84 && next_byte(&ahead) == 0xAA ? 'k'
                                                                                         : 0;
    if (!plain) return lower(byte);
    *d = ahead;
    return plain;
}

static bool equals(cg_json string, const char *text) {
    decoder d = decoder_of(string);
    for (; *text; text++) {
        if (next_byte(&d) != (unsigned char)*text) return false;
    }
    return next_byte(&d) == END;
}

cg_json cg_json_of(const char *text) { return scan(text, text + strlen(text)); }

cg_kind cg_json_kind(cg_json json) {
    if (json.length == 0) return CG_MISSING;
    switch (json.text[0]) {
    case 'n': return CG_NULL;
    case 't':
    case 'f': return CG_BOOL;
    case '"': return CG_STRING;
    case '[': return CG_ARRAY;
    case '{': return CG_OBJECT;
    default: return CG_NUMBER;
    }
}

bool cg_json_absent(cg_json json) { return cg_json_kind(json) <= CG_NULL; }

cg_json cg_json_get(cg_json object, const char *key) {
    for (cg_json name, value = {0}; cg_json_next_member(object, &name, &value);) {
        if (equals(name, key)) return value;
    }
    return (cg_json){0};
}

bool cg_json_next_element(cg_json array, cg_json *value) {
    if (cg_json_kind(array) != CG_ARRAY) return false;
    *value = after(array, *value);
    return value->text != NULL;
}

bool cg_json_next_member(cg_json object, cg_json *key, cg_json *value) {
    if (cg_json_kind(object) != CG_OBJECT) return false;
    *key = after(object, *value);
    if (cg_json_kind(*key) != CG_STRING) return false;
    *value = after(object, *key);
    return value->text != NULL;
}

bool cg_json_int(cg_json json, int64_t *out) {
    if (cg_json_kind(json) != CG_NUMBER) return false;
    bool negative = json.text[0] == '-';
    /* Summed below zero, where there is room for INT64_MIN. */
    int64_t sum = 0;
    for (size_t i = negative; i < json.length; i++) {
        int digit = json.text[i] - '0';
        if (digit < 0 || digit > 9 || sum < (INT64_MIN + digit) / 10) return false;
        sum = sum * 10 - digit;
    }
    if (!negative && sum == INT64_MIN) return false;
    *out = negative ? sum : -sum;
    return true;
}

bool cg_json_double(cg_json json, double *out) {
    char digits[128];
    if (cg_json_kind(json) != CG_NUMBER || json.length >= sizeof digits) return false;
    memcpy(digits, json.text, json.length);
    digits[json.length] = '\0';
    *out = strtod(digits, NULL);
    return true;
}

bool cg_json_bool(cg_json json, bool *out) {
    if (cg_json_kind(json) != CG_BOOL) return false;
    *out = json.text[0] == 't';
    return true;
}

bool cg_json_decode(cg_json json, char *out, size_t size) {
    if (cg_json_kind(json) != CG_STRING || size < json.length) return false;
    decoder d = decoder_of(json);
    int byte;
    while ((byte = next_byte(&d)) > 0) *out++ = (char)byte;
    *out = '\0';
    return byte == END;
}

bool cg_json_resembles(cg_json key, const char *name) {
    if (cg_json_kind(key) != CG_STRING) return false;
    decoder d = decoder_of(key);
    for (; *name; name++) {
        if (next_folded(&d) != lower((unsigned char)*name)) return false;
    }
    return next_byte(&d) <= 0;
}

bool cg_json_contains(cg_json json, const char *needle) {
    size_t length = strlen(needle);
    if (length == 0) return true;
    for (size_t i = 0; i + length <= json.length; i++) {
        if (json.text[i] == *needle && memcmp(json.text + i, needle, length) == 0) return true;
    }
    return false;
}
