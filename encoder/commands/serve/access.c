#include "encoder/commands/serve/access.h"

#include "base/containers.h"

#include <strings.h>

bool access_settle(access_policy *policy, ip_address host, failure *why) {
    policy->is_on_loopback = address_is_loopback(host);
    return policy->is_on_loopback || policy->key || policy->allowed ||
           fail(why,
                "other machines could use a server on %s; give it a key in $" KEY_VARIABLE
                ", or name them with --allow",
                text_of_address(host).text);
}

static bool is_listed(const access_policy *policy, ip_address address) {
    for (long i = 0; i < arrlen(policy->allowed); i++)
        if (network_contains(policy->allowed[i], address)) return true;
    return false;
}

// Its time depends on the length of what was offered, and on nothing else.
static bool is_key(const char *key, const char *offered) {
    const size_t key_length = strlen(key), length = strlen(offered);
    volatile size_t difference = key_length ^ length;
    for (size_t i = 0; i < length; i++) difference |= (unsigned char)(offered[i] ^ key[i % key_length]);
    return difference == 0;
}

static bool has_key(const exchange *asked) {
    static const char scheme[] = "Bearer ";
    const char *header = asked->authorization;
    return header && !strncasecmp(header, scheme, strlen(scheme)) &&
           is_key(asked->server->access.key, header + strlen(scheme));
}

// A browser names the page's origin in every POST. An address that the user typed has the site "none".
static bool is_from_web_page(const exchange *asked) {
    return asked->origin || (asked->fetch_site && strcmp(asked->fetch_site, "none") != 0);
}

// Any other name may be a web page's own, which its DNS server has turned to this machine.
static bool names_this_machine(const char *host) {
    const size_t length = *host == '[' ? strcspn(host, "]") + (strchr(host, ']') != NULL) : strcspn(host, ":");
    return (length == strlen("localhost") && !strncasecmp(host, "localhost", length)) ||
           address_parse(&(ip_address){0}, host, length);
}

bool access_check(exchange *asked, route_audience audience) {
    const access_policy *policy = &asked->server->access;
    if (is_from_web_page(asked)) return refuse(asked, HTTP_FORBIDDEN, "web pages may not use this server");
    if (audience == FOR_ANYONE) return true;
    if (policy->allowed && !is_listed(policy, asked->client))
        return refuse(asked, HTTP_FORBIDDEN, "your address, %s, is not under this server's --allow",
                      text_of_address(asked->client).text);
    // With a key, --sglang starts only if --allow names its addresses.
    if (policy->key && audience != FOR_SGLANG)
        return has_key(asked) ||
               refuse(asked, HTTP_UNAUTHORIZED, "this server needs its key, in the header `Authorization: Bearer KEY`");
    return !policy->is_on_loopback || !asked->host || names_this_machine(asked->host) ||
           refuse(asked, HTTP_FORBIDDEN, "without a key, this server answers only to localhost or its IP address");
}

bool access_check_push(exchange *asked, ip_address target) {
    return address_equal(target, asked->client) || is_listed(&asked->server->access, target) ||
           refuse(asked, HTTP_FORBIDDEN,
                  "this server pushes only to the address that asked, %s, and to those under "
                  "--allow; %s is neither",
                  text_of_address(asked->client).text, text_of_address(target).text);
}
