// Each map is a private temporary database of SQLite, which makes its file only when the cache overflows.
#include "base/sorted_map.h"

#include "base/allocate.h"
#include "base/messages.h"

#include <sqlite3.h>
#include <string.h>

struct sorted_map {
    sqlite3 *database;
    sqlite3_stmt *put, *get, *walk;
    size_t record_bytes;
    bool walking; // SQLite would start a finished walk again
};

static int checked(int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
    if (status == SQLITE_NOMEM) allocated(NULL);
    flockfile(stderr); // for good, so that no other thread adds a message
    say("so many inputs need a file in the temporary folder, which cannot be written (%s); set TMPDIR to a folder "
        "with free space, and run again",
        sqlite3_errstr(status));
    _Exit(2);
}

static sqlite3_stmt *prepare(const sorted_map *self, const char *text) {
    sqlite3_stmt *statement;
    checked(sqlite3_prepare_v2(self->database, text, -1, &statement, NULL));
    return statement;
}

sorted_map *map_open(size_t record_bytes, size_t memory_bytes) {
    sorted_map *self = allocate(sizeof *self);
    self->record_bytes = record_bytes;
    checked(sqlite3_open_v2("", &self->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    // The transaction is never ended, since nothing has to reach the disk.
    char *setup = format_text("PRAGMA journal_mode = OFF; PRAGMA cache_size = -%zu; BEGIN;"
                              "CREATE TABLE map (key TEXT PRIMARY KEY, record BLOB, text TEXT) WITHOUT ROWID",
                              memory_bytes >> 10);
    checked(sqlite3_exec(self->database, setup, NULL, NULL, NULL));
    free(setup);
    self->put = prepare(self, "REPLACE INTO map VALUES (?, ?, ?)");
    self->get = prepare(self, "SELECT record, text FROM map WHERE key = ?");
    self->walk = prepare(self, "SELECT record, text, key FROM map WHERE key > ? ORDER BY key");
    return self;
}

void map_close(sorted_map *self) {
    if (!self) return;
    sqlite3_finalize(self->put);
    sqlite3_finalize(self->get);
    sqlite3_finalize(self->walk);
    sqlite3_close(self->database);
    free(self);
}

static void start(sqlite3_stmt *statement, const char *key, sqlite3_destructor_type keeping) {
    sqlite3_reset(statement);
    checked(sqlite3_bind_text(statement, 1, key, -1, keeping));
}

static const char *read_entry(const sorted_map *self, sqlite3_stmt *statement, void *record) {
    if (checked(sqlite3_step(statement)) == SQLITE_DONE) return NULL;
    if (self->record_bytes) memcpy(record, allocated((void *)sqlite3_column_blob(statement, 0)), self->record_bytes);
    return allocated((void *)sqlite3_column_text(statement, 1));
}

void map_put(sorted_map *self, const char *key, const void *record, const char *text) {
    start(self->put, key, SQLITE_STATIC);
    checked(sqlite3_bind_blob(self->put, 2, record, (int)self->record_bytes, SQLITE_STATIC));
    checked(sqlite3_bind_text(self->put, 3, text ? text : "", -1, SQLITE_STATIC));
    checked(sqlite3_step(self->put));
}

const char *map_get(sorted_map *self, const char *key, void *record) {
    start(self->get, key, SQLITE_STATIC);
    return read_entry(self, self->get, record);
}

void map_seek(sorted_map *self, const char *key) {
    start(self->walk, key, SQLITE_TRANSIENT);
    self->walking = true;
}

const char *map_next(sorted_map *self, void *record) {
    const char *text = self->walking ? read_entry(self, self->walk, record) : NULL;
    self->walking = text;
    return text;
}

const char *map_key(sorted_map *self) { return allocated((void *)sqlite3_column_text(self->walk, 2)); }

number_key key_of(unsigned long long number) {
    number_key key = {0};
    for (int digit = 15; digit >= 0; digit--, number >>= 4) key.text[digit] = "0123456789abcdef"[number & 15];
    return key;
}
