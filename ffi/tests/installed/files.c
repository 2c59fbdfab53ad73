// Writes a file at the URL it is given, renames it and reads it back. It is both C and C++.

#include <prefixfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(prefixfs_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", prefixfs_error_message(error));
  prefixfs_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  prefixfs_fs* fs;
  check(prefixfs_fs_open(argc > 1 ? argv[1] : "memory://", &fs));

  prefixfs_writer* writer;
  check(prefixfs_fs_open_writer(fs, "export.tmp/table", PREFIXFS_WRITE_CREATE, &writer));
  check(prefixfs_writer_append(writer, "hello", 5));
  check(prefixfs_writer_close(writer));
  prefixfs_writer_free(writer);
  check(prefixfs_fs_rename(fs, "export.tmp", "export"));

  prefixfs_reader* reader;
  char text[16];
  size_t count;
  check(prefixfs_fs_open_reader(fs, "export/table", &reader));
  check(prefixfs_reader_read_at(reader, 0, sizeof text, text, &count));
  prefixfs_reader_free(reader);

  check(prefixfs_fs_close(fs));
  prefixfs_fs_free(fs);
  return count == 5 && memcmp(text, "hello", 5) == 0 ? 0 : 1;
}
