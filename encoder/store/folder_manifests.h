// A folder's manifests, one for each shard. Whatever spans several of them is done under the folder's lock, at which
// the shards take turns.
#pragma once
#include "base/sorted_map.h"
#include "encoder/store/ledger.h"

typedef struct {
    const char *root;
    shard share;
    cJSON *header;
    bool overwrite;
    // Called for each entry that is filed in the ledger.
    void (*on_entry)(void *context, const manifest_entry *entry);
    void *context;

    ledger *entries; // this shard's
    char *own_path, *hidden_path;
    bool any_existed, any_lost;
    bool conflict;  // the folder still holds results with other settings
    bool is_hidden; // the ledger waits under `hidden_path` until those are gone
} folder_manifests;

// Fill in the first part. Opens this shard's ledger, and moves its entries there from the manifests of other shardings.
bool folder_manifests_open(folder_manifests *self, failure *why);

// Removes the results with other settings and their manifests, and gives the ledger its name. `permissions` gets the
// status of each removed file, by name.
bool folder_manifests_end_conflict(folder_manifests *self, sorted_map *permissions, failure *why);
