// IP addresses and networks, as numbers only: no name in a request is ever looked up.
#pragma once
#include <netinet/in.h>
#include <stdbool.h>

// An IPv4 address has its IPv6 form, ::ffff:a.b.c.d, so that each address has one spelling.
typedef struct in6_addr ip_address;

typedef struct {
    ip_address first;
    int prefix_bits; // of all 128
} ip_network;

typedef struct {
    ip_address host;
    int port;
} ip_endpoint;

// "10.0.0.1", "::1" or "[::1]", in the first `length` bytes.
bool address_parse(ip_address *out, const char *text, size_t length);
bool address_equal(ip_address a, ip_address b);
bool address_is_loopback(ip_address address);

// "10.0.0.0/8", "fd00::/8", or one address.
bool network_parse(ip_network *out, const char *text);
bool network_contains(ip_network network, ip_address address);

// "10.0.0.1:80" or "[::1]:80".
bool endpoint_parse(ip_endpoint *out, const char *text);
ip_endpoint endpoint_of_socket(const struct sockaddr *address);
bool endpoint_equal(ip_endpoint a, ip_endpoint b);

// Use these in place. An IPv6 address has brackets.
typedef struct {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} address_text;

address_text text_of_address(ip_address address);
address_text text_of_endpoint(ip_endpoint endpoint);
