/* Counts its own runs, in a database at a prefixfs URL. */

#include <prefixfs_rocksdb_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void stop_on(char* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error);
  rocksdb_free(error);
  exit(1);
}

static unsigned count_run(rocksdb_t* db) {
  char* error = NULL;
  unsigned runs = 0;
  size_t length = 0;
  rocksdb_readoptions_t* reading = rocksdb_readoptions_create();
  char* stored = rocksdb_get(db, reading, "runs", 4, &length, &error);
  stop_on(error);
  if (length == sizeof runs) memcpy(&runs, stored, length);
  rocksdb_free(stored);
  rocksdb_readoptions_destroy(reading);

  ++runs;
  rocksdb_writeoptions_t* synced = rocksdb_writeoptions_create();
  rocksdb_writeoptions_set_sync(synced, 1);
  rocksdb_put(db, synced, "runs", 4, (const char*)&runs, sizeof runs, &error);
  stop_on(error);
  rocksdb_writeoptions_destroy(synced);
  return runs;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s URL\n", argv[0]);
    return 2;
  }
  char* error = NULL;
  rocksdb_options_t* options = rocksdb_options_create();
  rocksdb_options_set_create_if_missing(options, 1);
  prefixfs_rocksdb_options_set_url(options, argv[1], &error);
  stop_on(error);

  rocksdb_t* db = rocksdb_open(options, "counter", &error);
  stop_on(error);
  printf("run %u\n", count_run(db));
  rocksdb_close(db);
  rocksdb_options_destroy(options);
  return 0;
}
