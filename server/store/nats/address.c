#include "server/store/nats/address.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "nats://"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" DIGITS

static bool refuse(struct rm_task *task, const char *reason) {
    return rm_fail_param(task, "store", "the NATS address %s", reason);
}

static bool made_of(const char *text, const char *characters, size_t longest) {
    size_t length = strlen(text);
    return length > 0 && length <= longest && strspn(text, characters) == length;
}

/* 0 unless it is a number from 1 to `largest`. */
static int whole_number(const char *text, int largest) {
    long number = made_of(text, DIGITS, 5) ? strtol(text, NULL, 10) : 0;
    return number <= largest ? (int)number : 0;
}

static char *unescaped(char *text) {
    if (text)
        MHD_http_unescape(text);
    return text;
}

static bool add_server(struct rm_task *task, char *text, struct nats_address *address) {
    text += strspn(text, " ");
    if (strncasecmp(text, SCHEME, strlen(SCHEME)) == 0)
        text += strlen(SCHEME);
    char *host = strrchr(text, '@');
    if (host) {
        *host++ = '\0';
        address->user = unescaped(strsep(&text, ":"));
        address->password = unescaped(text);
    } else {
        host = text;
    }
    if (*host && host[strlen(host) - 1] == '/')
        host[strlen(host) - 1] = '\0';
    char *port = strrchr(host, ':');
    if (port && strchr(port, ']'))
        port = NULL;
    if (port)
        *port++ = '\0';
    if (!made_of(host, *host == '[' ? "[]:.abcdefABCDEF" DIGITS : NAME_CHARACTERS ".", 255) ||
        (port && !whole_number(port, 65535)))
        return refuse(task, "needs HOST:PORT for each server; in a password, write , as %2C and "
                            "? as %3F");
    if (address->server_count == (int)RM_COUNT(address->servers))
        return refuse(task, "names more than 16 servers; a few are enough to find the others");
    address->servers[address->server_count++] =
        rm_format(task, SCHEME "%s:%s", host, port ? port : "4222");
    return rm_ok(task);
}

static bool set_option(struct rm_task *task, char *text, struct nats_address *address) {
    const char *name = strsep(&text, "=");
    const char *value = text ? unescaped(text) : "";
    if (strcmp(name, "replicas") == 0) {
        address->replicas = whole_number(value, 5);
        return address->replicas || refuse(task, "needs replicas from 1 to 5");
    }
    if (strcmp(name, "prefix") == 0) {
        address->prefix = value;
        return made_of(value, NAME_CHARACTERS, 32) ||
               refuse(task, "needs a prefix of 1 to 32 letters, digits, _ and -");
    }
    if (strcmp(name, "credentials") == 0)
        address->credentials_path = value;
    else if (strcmp(name, "ca") == 0)
        address->ca_path = value;
    else
        return refuse(task, "has an option other than replicas, prefix, credentials and ca");
    return true;
}

bool nats_address_parse(struct rm_task *task, const char *url, struct nats_address *address) {
    *address = (struct nats_address){.prefix = "raymill"};
    char *options = rm_format(task, "%s", url);
    char *servers = strsep(&options, "?");
    while (servers && rm_ok(task))
        add_server(task, strsep(&servers, ","), address);
    while (options && *options && rm_ok(task))
        set_option(task, strsep(&options, "&"), address);
    if (address->user && address->credentials_path)
        refuse(task, "has both a user and a credentials file; keep one");
    return rm_ok(task);
}
