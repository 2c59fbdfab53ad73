#include "check.h"

#include <stdio.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 300 };

static const char* store_url;
static const char* layout;

void check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  _exit(1);
}

void check_status(prefixfs_status expected, prefixfs_error* error, const char* call,
                  const char* file, int line) {
  prefixfs_status status = prefixfs_error_status(error);
  if (status != expected) {
    fprintf(stderr, "expected status %u, got %u: %s\n", expected, status,
            error ? prefixfs_error_message(error) : "success");
  }
  check(status == expected, call, file, line);
  prefixfs_error_free(error);
}

void start_tests(int argc, char** argv) {
  check(argc == 3, "arguments: STORE_URL plain|volume", argv[0], 0);
  store_url = argv[1];
  layout = argv[2];
  end_if_hung();
}

void end_if_hung(void) { alarm(PATIENCE_SECONDS); }

bool on_volume(void) { return EQUAL_TEXT(layout, "volume"); }

const char* url_of(const char* name, const char* options) {
  static char url[4096];
  int len = snprintf(url, sizeof url, "%s/%s?layout=%s%s", store_url, name, layout, options);
  CHECK(len > 0 && (size_t)len < sizeof url);
  return url;
}

prefixfs_fs* open_fs(const char* name, const char* options) {
  prefixfs_fs* fs;
  OK(prefixfs_fs_open(url_of(name, options), &fs));
  return fs;
}

bool exists(const prefixfs_fs* fs, const char* path) {
  bool found;
  OK(prefixfs_fs_exists(fs, path, &found));
  return found;
}

void write_file(const prefixfs_fs* fs, const char* path, const char* text) {
  prefixfs_writer* writer;
  OK(prefixfs_fs_open_writer(fs, path, PREFIXFS_WRITE_CREATE, &writer));
  OK(prefixfs_writer_append(writer, text, strlen(text)));
  OK(prefixfs_writer_close(writer));
  prefixfs_writer_free(writer);
}

bool file_holds(const prefixfs_fs* fs, const char* path, const char* text) {
  prefixfs_reader* reader;
  char buffer[256];
  size_t count;
  OK(prefixfs_fs_open_reader(fs, path, &reader));
  OK(prefixfs_reader_read_at(reader, 0, sizeof buffer, buffer, &count));
  prefixfs_reader_free(reader);
  return count == strlen(text) && memcmp(buffer, text, count) == 0;
}

uint64_t metric(const prefixfs_fs* fs, const char* name) {
  prefixfs_metrics* metrics;
  uint64_t value;
  OK(prefixfs_fs_metrics(fs, &metrics));
  OK(prefixfs_metrics_get(metrics, name, &value));
  prefixfs_metrics_free(metrics);
  return value;
}
