#include "encoder/commands/serve/address.h"

#include "base/option.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { ADDRESS_BITS = 128, IPV4_BITS = 32, IPV4_AT = 12 };

static ip_address address_of_ipv4(struct in_addr ipv4) {
    ip_address address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(address.s6_addr + IPV4_AT, &ipv4, sizeof ipv4);
    return address;
}

bool address_parse(ip_address *out, const char *text, size_t length) {
    const bool has_brackets = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    char bare[INET6_ADDRSTRLEN];
    if (length >= sizeof bare) return false;
    snprintf(bare, sizeof bare, "%.*s", (int)length - 2 * has_brackets, text + has_brackets);
    struct in_addr ipv4;
    if (has_brackets || inet_pton(AF_INET, bare, &ipv4) != 1) return inet_pton(AF_INET6, bare, out) == 1;
    *out = address_of_ipv4(ipv4);
    return true;
}

bool address_equal(ip_address a, ip_address b) { return IN6_ARE_ADDR_EQUAL(&a, &b); }

bool address_is_loopback(ip_address address) {
    return IN6_IS_ADDR_V4MAPPED(&address) ? address.s6_addr[IPV4_AT] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&address);
}

bool network_parse(ip_network *out, const char *text) {
    const char *slash = strchrnul(text, '/');
    const int written_bits = strchr(text, ':') ? ADDRESS_BITS : IPV4_BITS;
    int prefix_bits = written_bits;
    if (*slash && !read_integer(&prefix_bits, slash + 1, 0, written_bits)) return false;
    out->prefix_bits = prefix_bits + ADDRESS_BITS - written_bits;
    return address_parse(&out->first, text, slash - text);
}

bool network_contains(ip_network network, ip_address address) {
    for (int bit = 0; bit < network.prefix_bits; bit++)
        if ((network.first.s6_addr[bit / 8] ^ address.s6_addr[bit / 8]) & 0x80 >> bit % 8) return false;
    return true;
}

bool endpoint_parse(ip_endpoint *out, const char *text) {
    const char *colon = strrchr(text, ':');
    return colon && (*text == '[' || colon == strchr(text, ':')) && address_parse(&out->host, text, colon - text) &&
           read_integer(&out->port, colon + 1, 1, UINT16_MAX);
}

ip_endpoint endpoint_of_socket(const struct sockaddr *address) {
    const struct sockaddr_in *ipv4 = (const void *)address;
    const struct sockaddr_in6 *ipv6 = (const void *)address;
    if (address->sa_family == AF_INET) return (ip_endpoint){address_of_ipv4(ipv4->sin_addr), ntohs(ipv4->sin_port)};
    return (ip_endpoint){ipv6->sin6_addr, ntohs(ipv6->sin6_port)};
}

bool endpoint_equal(ip_endpoint a, ip_endpoint b) { return a.port == b.port && address_equal(a.host, b.host); }

address_text text_of_address(ip_address address) {
    address_text out;
    char bare[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&address))
        inet_ntop(AF_INET, address.s6_addr + IPV4_AT, out.text, sizeof out.text);
    else
        snprintf(out.text, sizeof out.text, "[%s]", inet_ntop(AF_INET6, &address, bare, sizeof bare));
    return out;
}

address_text text_of_endpoint(ip_endpoint endpoint) {
    address_text out = text_of_address(endpoint.host);
    const size_t length = strlen(out.text);
    snprintf(out.text + length, sizeof out.text - length, ":%d", endpoint.port);
    return out;
}
