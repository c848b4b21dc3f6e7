#include "encoder/media/video/ffmpeg.h"

#include "base/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 48, PIPE_BYTES = 1 << 20 };

// Only formats that hold their own frames. A playlist under a clip's name would have other files read.
static const char containers[] = "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,flv,asf,ogg,mxf,dv,rm,nut,ivf,"
                                 "yuv4mpegpipe,h264,hevc,gif,apng";

// Returns an error number. The process gets a group of its own, so that Ctrl-C does not look like a broken clip.
static int spawn(ffmpeg *self, const char **arguments, int output) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, self->messages, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all), sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

    const int error = posix_spawnp(&self->process, self->program, &files, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static int append(const char **arguments, int count, const char *const *more) {
    while (*more) arguments[count++] = *more++;
    return count;
}

bool ffmpeg_start(ffmpeg *self, const char *program, const char *const *before, const char *path,
                  const char *const *after, failure *why) {
    int ends[2];
    *self = (ffmpeg){.program = program, .messages = memfd_create(program, MFD_CLOEXEC)};
    if (self->messages < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return fail(why, "cannot run %s: %s", program, strerror(errno)), close(self->messages), false;
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES); // at 64 KB the two sides would take turns 42 times a 720p frame

    char *input = format_text("file:%s", path);
    const char *arguments[MAX_ARGUMENTS] = {program, "-v", "error"};
    int count = append(arguments, 3, before);
    count = append(arguments, count,
                   (const char *[]){"-protocol_whitelist", "file", "-format_whitelist", containers, "-i", input, NULL});
    append(arguments, count, after);
    const int error = spawn(self, arguments, ends[1]);
    free(input);
    close(ends[1]);
    if (error) {
        close(ends[0]), close(self->messages);
        if (error == ENOENT) return fail(why, "video needs the program %s; install the package ffmpeg", program);
        return fail(why, "cannot run %s: %s", program, strerror(error));
    }
    self->output = allocated(fdopen(ends[0], "r"));
    return true;
}

// Returns its status, and the start of what it said.
static int collect(ffmpeg *self, char *said, size_t size) {
    int status = -1;
    while (waitpid(self->process, &status, 0) < 0 && errno == EINTR) continue;
    const ssize_t length = pread(self->messages, said, size - 1, 0);
    said[length > 0 ? length : 0] = '\0';
    fclose(self->output), close(self->messages);
    self->output = NULL;
    return status;
}

bool ffmpeg_finish(ffmpeg *self, failure *why) {
    char said[1 << 14];
    while (fread(said, 1, sizeof said, self->output)) continue;
    const int status = collect(self, said, sizeof said);
    // The readers of MP4 and Matroska report a cut, and then end as if all were well.
    if (strstr(said, "partial file") || strstr(said, "ended prematurely") || strstr(said, "moov atom not found"))
        return fail(why, "the video is cut short; copy or download it again");
    if (status == 0) return true;
    if (WIFSIGNALED(status))
        return fail(why, "%s was ended by a signal (%s)", self->program, strsignal(WTERMSIG(status)));
    if (strstr(said, "not on whitelist"))
        return fail(why, "not a video in a format that glmvis reads; convert it to MP4");
    if (strstr(said, "Unrecognized option")) return fail(why, "video needs version 5.1 or later of %s", self->program);

    const char *cause = said[0] == '[' && strstr(said, "] ") ? strstr(said, "] ") + 2 : said;
    return fail(why, "the video is damaged, or %s cannot read it (%.*s); copy it again or convert it to MP4",
                self->program, (int)strcspn(cause, "\n"), cause);
}

void ffmpeg_stop(ffmpeg *self) {
    if (!self->output) return;
    kill(self->process, SIGKILL);
    collect(self, (char[1]){0}, 1);
}
