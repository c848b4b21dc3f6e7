// The server's guards and parsers, with no socket.
#include "base/containers.h"
#include "encoder/commands/serve/access.h"
#include "encoder/commands/serve/base64.h"
#include "tests/check.h"

#include <stdio.h>
#include <stdlib.h>

static ip_address address_of(const char *text) {
    ip_address address;
    if (!address_parse(&address, text, strlen(text))) abort();
    return address;
}

static bool may_listen(access_policy policy, const char *host) {
    return access_settle(&policy, address_of(host), &(failure){0});
}

TEST(only_loopback_may_go_unguarded) {
    for (const char *const *host = (const char *[]){"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", NULL}; *host;
         host++)
        CHECK(may_listen((access_policy){0}, *host), "%s", *host);
    access_policy listed = {0};
    CHECK(network_parse(arraddnptr(listed.allowed, 1), "192.0.2.0/24"), "the network");
    for (const char *const *host = (const char *[]){"0.0.0.0", "::", "192.0.2.127", "2001:db8::1", "::127.0.0.1", NULL};
         *host; host++) {
        CHECK(!may_listen((access_policy){0}, *host), "%s", *host);
        CHECK(may_listen((access_policy){.key = "key"}, *host) && may_listen(listed, *host), "%s", *host);
    }
    arrfree(listed.allowed);
}

TEST(a_network_holds_its_addresses_and_no_others) {
    static const struct {
        const char *network, *inside, *outside;
    } cases[] = {
        {"192.0.2.7", "::ffff:192.0.2.7", "192.0.2.6"},
        {"192.0.2.128/25", "192.0.2.255", "192.0.2.127"},
        {"192.0.2.77/23", "192.0.3.1", "192.0.4.1"},
        {"0.0.0.0/0", "203.0.113.1", "2001:db8::1"},
        {"2001:db8::/33", "[2001:db8:7fff::1]", "2001:db8:8000::"},
        {"::1", "::1", "127.0.0.1"},
    };
    ip_network network;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK(network_parse(&network, cases[i].network) && network_contains(network, address_of(cases[i].inside)) &&
                  !network_contains(network, address_of(cases[i].outside)),
              "%s", cases[i].network);
    for (const char *const *text =
             (const char *[]){"", "/8", "192.0.2/24", "192.0.2.0/", "192.0.2.0/-1", "::/129", "localhost", NULL};
         *text; text++)
        CHECK(!network_parse(&network, *text), "%s", *text);
}

TEST(an_endpoint_is_one_address_and_one_port) {
    ip_endpoint endpoint;
    for (const char *const *text = (const char *[]){"192.0.2.1:1", "[2001:db8::1]:65535", NULL}; *text; text++)
        CHECK(endpoint_parse(&endpoint, *text) && !strcmp(text_of_endpoint(endpoint).text, *text), "%s", *text);
    // ZeroMQ would take the last three.
    for (const char *const *text =
             (const char *[]){"192.0.2.1", "192.0.2.1:0", "192.0.2.1:65536", "::1:80", "[192.0.2.1]:80", "host.test:80",
                              "192.0.2.1:1;192.0.2.2:2", "ipc:///file", NULL};
         *text; text++)
        CHECK(!endpoint_parse(&endpoint, *text), "%s", *text);
}

static bool decodes_to(const char *url, const char *expected) {
    char text[64];
    snprintf(text, sizeof text, "%s", url);
    span bytes;
    if (!data_url_decode(&bytes, text, &(failure){0})) return !expected;
    return expected && bytes.size == strlen(expected) && !memcmp(bytes.data, expected, bytes.size);
}

TEST(data_urls_are_read_as_programs_write_them) {
    static const char *const cases[][2] = {
        {"data:image/png;base64,Zm9vYmFy", "foobar"},
        {"DATA:;charset=utf-8;BASE64,Zm9vYg==\n", "foob"},
        {"data:;base64,Zm9v\r\nYmE", "fooba"},
        {"data:;base64,+/-_", "\xfb\xff\xbf"},
        {"data:;base64,Zm9vY", NULL},
        {"data:;base64,Zg==Zg==", NULL},
        {"data:;base64,b'Zm9v'", NULL},
        {"data:,Zm9v", NULL},
        {"data:;base64", NULL},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK(decodes_to(cases[i][0], cases[i][1]), "%s", cases[i][0]);
}
