// A Hugging Face hub on loopback, answering as huggingface_hub's client expects: mock_hub FOLDER.
// It prints its endpoint, then a line for each request, and ends with its parent.
//
// FOLDER/NAME is served with the hash in FOLDER/NAME.hash. A SHA-256 marks a large file, which is redirected to a
// storage server on another host; any other is redirected within the hub. More files in FOLDER set the behaviour:
//   token        the hub answers 401 without this token
//   commit       the commit to report
//   no-ranges    ranges are ignored
//   NAME.drop    the next download of NAME breaks off after this many bytes
//   NAME.status  downloads of NAME get this status, once any drop has been used up
//   busy         its first line, "STATUS HEADER", answers the hub's next request and is then used up
//   storage-busy the same for the storage's next download
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESOLVE "/zai-org/GLM-5.3-Flash/resolve/"
#define END_OF_HEADERS "Connection: close\r\n\r\n"

enum { HUB, STORAGE, SERVERS, TEXT = 512 };

static char origins[SERVERS][64];

typedef struct {
    char method[8], path[TEXT], token[TEXT];
    const char *name;
    long offset; // -1 without a range
} request;

// The first word of the file NAME + SUFFIX, if there is such a file.
static bool read_word(char word[static TEXT], const char *name, const char *suffix, bool then_remove) {
    char path[2 * TEXT];
    snprintf(path, sizeof path, "%s%s", name, suffix);
    FILE *file = fopen(path, "r");
    if (!file) return false;
    if (fscanf(file, "%511s", word) != 1) word[0] = '\0';
    fclose(file);
    if (then_remove) unlink(path);
    return true;
}

static bool read_request(request *out, FILE *client) {
    char line[2 * TEXT];
    *out = (request){.token = "none", .offset = -1};
    if (!fgets(line, sizeof line, client) || sscanf(line, "%7s %511s", out->method, out->path) != 2) return false;
    while (fgets(line, sizeof line, client) && line[0] != '\r') {
        if (!strncasecmp(line, "Range: bytes=", 13)) out->offset = strtol(line + 13, NULL, 10);
        if (!strncasecmp(line, "Authorization: Bearer ", 22)) sscanf(line + 22, "%511s", out->token);
    }
    out->name = strrchr(out->path, '/');
    return out->name++ != NULL;
}

static bool answer_busy(int client, const char *script) {
    char lines[8 * TEXT] = "", *header;
    FILE *file = fopen(script, "r");
    if (!file) return false;
    const size_t size = fread(lines, 1, sizeof lines - 1, file);
    fclose(file);
    if (size == 0) return false;
    char *rest = lines;
    const long status = strtol(strsep(&rest, "\n"), &header, 10);
    file = fopen(script, "w");
    fputs(rest, file);
    fclose(file);
    dprintf(client, "HTTP/1.1 %ld Busy\r\n%s\r\nContent-Length: 4\r\n" END_OF_HEADERS "busy", status, header + 1);
    return true;
}

static void refuse(int client, long status, const char *code, const char *message) {
    dprintf(client,
            "HTTP/1.1 %ld No\r\nX-Error-Code: %s\r\nX-Error-Message: %s\r\nContent-Length: %zu\r\n" END_OF_HEADERS "%s",
            status, code, message, strlen(message), message);
}

static void send_file(int client, const request *asked, const char *etag, const char *commit, long size) {
    char word[TEXT];
    const bool is_get = strcmp(asked->method, "GET") == 0;
    const long most = is_get && read_word(word, asked->name, ".drop", true) ? strtol(word, NULL, 10) : size;
    const bool is_range = asked->offset >= 0 && access("no-ranges", F_OK) != 0;
    off_t offset = is_range ? asked->offset : 0;
    if (is_get && most == size && read_word(word, asked->name, ".status", false)) {
        refuse(client, strtol(word, NULL, 10), "Mock", "told to fail");
        return;
    }
    if (is_range && offset >= size) {
        refuse(client, 416, "Range", "past the end");
        return;
    }
    dprintf(client, "HTTP/1.1 %d OK\r\nETag: \"%s\"\r\nContent-Length: %ld\r\n", is_range ? 206 : 200, etag,
            size - offset);
    if (commit) dprintf(client, "X-Repo-Commit: %s\r\n", commit);
    if (is_range) dprintf(client, "Content-Range: bytes %ld-%ld/%ld\r\n", (long)offset, size - 1, size);
    dprintf(client, END_OF_HEADERS);
    const int file = open(asked->name, O_RDONLY);
    const off_t end = !is_get ? 0 : offset + most < size ? offset + most : size;
    while (offset < end && sendfile(client, file, &offset, end - offset) > 0) continue;
    close(file);
}

static void answer(int client, int server, const request *asked) {
    char hash[TEXT], token[TEXT], commit[TEXT] = "0123456789abcdef0123456789abcdef01234567";
    struct stat status;
    read_word(commit, "commit", "", false);
    const bool is_resolve = strncmp(asked->path, RESOLVE, strlen(RESOLVE)) == 0;
    if (server == HUB ? answer_busy(client, "busy")
                      : !strcmp(asked->method, "GET") && answer_busy(client, "storage-busy"))
        return;
    if (server == HUB && read_word(token, "token", "", false) && strcmp(token, asked->token) != 0)
        refuse(client, 401, "RepoNotFound", "Invalid username or password.");
    else if (stat(asked->name, &status) != 0 || !read_word(hash, asked->name, ".hash", false))
        refuse(client, 404, "EntryNotFound", "Entry not found");
    else if (server == STORAGE) // its ETag is its own, and is not the file's SHA-256
        send_file(client, asked, "00000000000000000000000000000000000000000000000000000000000000ff", NULL,
                  status.st_size);
    else if (!is_resolve)
        send_file(client, asked, hash, commit, status.st_size);
    else if (strlen(hash) == 64)
        dprintf(client,
                "HTTP/1.1 302 Found\r\nLocation: %s/signed/%s\r\nX-Linked-Etag: \"%s\"\r\nX-Linked-Size: %ld\r\n"
                "X-Repo-Commit: %s\r\nContent-Length: 0\r\n" END_OF_HEADERS,
                origins[STORAGE], asked->name, hash, (long)status.st_size, commit);
    else
        dprintf(client, "HTTP/1.1 307 Moved\r\nLocation: /api/resolve-cache/%s\r\nContent-Length: 0\r\n" END_OF_HEADERS,
                asked->name);
}

static int listen_on(char origin[static 64], const char *host) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(host)};
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 16) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address})) {
        perror(host);
        exit(1);
    }
    snprintf(origin, 64, "http://%s:%d", host, ntohs(address.sin_port));
    return listener;
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]) != 0) {
        fputs("usage: mock_hub FOLDER\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct pollfd servers[SERVERS] = {{listen_on(origins[HUB], "127.0.0.1"), POLLIN, 0},
                                      {listen_on(origins[STORAGE], "127.0.0.2"), POLLIN, 0}};
    puts(origins[HUB]);
    while (poll(servers, SERVERS, -1) > 0) {
        const int server = servers[HUB].revents ? HUB : STORAGE;
        FILE *client = fdopen(accept(servers[server].fd, NULL, NULL), "r");
        request asked;
        if (client && read_request(&asked, client)) {
            printf("%s %s %s token=%s from=%ld\n", server == HUB ? "hub" : "storage", asked.method, asked.path,
                   asked.token, asked.offset);
            answer(fileno(client), server, &asked);
        }
        if (client) fclose(client);
    }
    return 1;
}
