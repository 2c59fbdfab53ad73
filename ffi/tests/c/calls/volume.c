// Snapshots, clones, rollback, collection and the end of a volume.

#include <stdlib.h>

#include "../check.h"

// Too large to travel inside a commit, so a clone has to borrow it.
enum { TABLE_BYTES = 1 << 20 };

static void plain_refuses(const prefixfs_fs* fs) {
  prefixfs_snapshots* snapshots;
  prefixfs_fs* snapshot;
  uint64_t objects, bytes;
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_create_snapshot(fs, "s"));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_list_snapshots(fs, &snapshots));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_open_snapshot(fs, "s", &snapshot));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_delete_snapshot(fs, "s"));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_clone_from(fs, url_of("other", ""), "s", "/", "/"));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_rollback(fs, "s"));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_detach(fs));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_destroy_volume(fs));
  FAILS(PREFIXFS_UNSUPPORTED, prefixfs_fs_collect(fs, &objects, &bytes));
}

static void write_table(const prefixfs_fs* fs, const char* path) {
  char* text = calloc(TABLE_BYTES + 1, 1);
  write_file(fs, path, memset(text, 't', TABLE_BYTES));
  free(text);
}

static void a_snapshot_keeps_the_past(const prefixfs_fs* fs) {
  write_file(fs, "db/CURRENT", "old");
  write_table(fs, "db/table");
  OK(prefixfs_fs_create_snapshot(fs, "s"));
  FAILS(PREFIXFS_ALREADY_EXISTS, prefixfs_fs_create_snapshot(fs, "s"));
  write_file(fs, "db/CURRENT", "new");

  prefixfs_snapshots* snapshots;
  OK(prefixfs_fs_list_snapshots(fs, &snapshots));
  CHECK(prefixfs_snapshots_count(snapshots) == 1 && !prefixfs_snapshots_name(snapshots, 1));
  CHECK(EQUAL_TEXT(prefixfs_snapshots_name(snapshots, 0), "s"));
  CHECK(prefixfs_snapshots_created_ns(snapshots, 0) > UINT64_C(1500000000) * 1000000000);
  prefixfs_snapshots_free(snapshots);

  prefixfs_fs* snapshot;
  FAILS(PREFIXFS_NOT_FOUND, prefixfs_fs_open_snapshot(fs, "absent", &snapshot));
  OK(prefixfs_fs_open_snapshot(fs, "s", &snapshot));
  CHECK(file_holds(snapshot, "db/CURRENT", "old") && file_holds(fs, "db/CURRENT", "new"));
  FAILS(PREFIXFS_READ_ONLY, prefixfs_fs_delete(snapshot, "db/CURRENT"));
  prefixfs_fs_free(snapshot);
  OK(prefixfs_fs_rollback(fs, "s"));
  CHECK(file_holds(fs, "db/CURRENT", "old"));
}

static void a_detached_clone_outlives_its_source(const prefixfs_fs* source) {
  prefixfs_fs* clone = open_fs("clone", "");
  OK(prefixfs_fs_clone_from(clone, url_of("volume", ""), "s", "db", "restored"));
  CHECK(metric(clone, "bytes_uploaded") < TABLE_BYTES);
  OK(prefixfs_fs_delete_snapshot(source, "s"));
  FAILS(PREFIXFS_NOT_FOUND, prefixfs_fs_rollback(source, "s"));
  FAILS(PREFIXFS_BUSY, prefixfs_fs_destroy_volume(source));
  OK(prefixfs_fs_detach(clone));
  OK(prefixfs_fs_destroy_volume(source));

  prefixfs_reader* table;
  char last;
  size_t count;
  OK(prefixfs_fs_open_reader(clone, "restored/table", &table));
  OK(prefixfs_reader_read_at(table, TABLE_BYTES - 1, 1, &last, &count));
  CHECK(count == 1 && last == 't' && file_holds(clone, "restored/CURRENT", "old"));
  prefixfs_reader_free(table);
  prefixfs_fs_free(clone);
}

static void collecting_deletes_what_nothing_needs(void) {
  prefixfs_fs* fs = open_fs("garbage", "");
  uint64_t objects, bytes;
  write_table(fs, "table");
  uint64_t deletes_before = metric(fs, "delete_requests");
  OK(prefixfs_fs_delete(fs, "table"));
  OK(prefixfs_fs_collect(fs, &objects, &bytes));
  CHECK(metric(fs, "delete_requests") > deletes_before);
  CHECK(objects == 1 && bytes >= TABLE_BYTES);
  prefixfs_fs_free(fs);
}

void test_volume(void) {
  prefixfs_fs* fs = open_fs("volume", "");
  if (on_volume()) {
    a_snapshot_keeps_the_past(fs);
    a_detached_clone_outlives_its_source(fs);
    collecting_deletes_what_nothing_needs();
  } else {
    plain_refuses(fs);
  }
  prefixfs_fs_free(fs);
}
