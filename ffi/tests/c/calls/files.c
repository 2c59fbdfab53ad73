// Writers, readers and reads in the background.

#include <stdlib.h>

#include "../check.h"

// More than one piece of a large append.
enum { LARGE_BYTES = (5 << 20) + 3, BLOCK_BYTES = 1000 };

static void a_writer_appends_and_truncates(const prefixfs_fs* fs) {
  prefixfs_writer *writer, *refused;
  uint64_t size;
  OK(prefixfs_fs_open_writer(fs, "log", PREFIXFS_WRITE_CREATE_NEW, &writer));
  OK(prefixfs_writer_append(writer, "one two", 7));
  OK(prefixfs_writer_append(writer, NULL, 0));
  CHECK(file_holds(fs, "log", "one two"));
  FAILS(PREFIXFS_BUSY, prefixfs_fs_open_writer(fs, "log", PREFIXFS_WRITE_APPEND, &refused));
  FAILS(PREFIXFS_INVALID_INPUT, prefixfs_writer_truncate(writer, 8));
  OK(prefixfs_writer_truncate(writer, 4));
  OK(prefixfs_writer_sync(writer));
  OK(prefixfs_writer_size(writer, &size));
  CHECK(size == 4);
  OK(prefixfs_writer_close(writer));
  FAILS(PREFIXFS_INVALID_INPUT, prefixfs_writer_append(writer, "x", 1));
  prefixfs_writer_free(writer);

  FAILS(PREFIXFS_ALREADY_EXISTS,
        prefixfs_fs_open_writer(fs, "log", PREFIXFS_WRITE_CREATE_NEW, &refused));
  OK(prefixfs_fs_open_writer(fs, "log", PREFIXFS_WRITE_APPEND, &writer));
  OK(prefixfs_writer_append(writer, "three", 5));
  OK(prefixfs_writer_close(writer));
  prefixfs_writer_free(writer);
  OK(prefixfs_fs_truncate(fs, "log", 6));
  CHECK(file_holds(fs, "log", "one th"));
}

// Frees the file system first: the writer alone keeps it open.
static void write_large(prefixfs_fs* fs, const uint8_t* data, uint8_t* id) {
  prefixfs_writer* writer;
  OK(prefixfs_fs_open_writer(fs, "large", PREFIXFS_WRITE_CREATE, &writer));
  prefixfs_fs_free(fs);
  OK(prefixfs_writer_append(writer, data, LARGE_BYTES));
  OK(prefixfs_writer_close(writer));
  CHECK(prefixfs_writer_content_id(writer, id) || !on_volume());
  prefixfs_writer_free(writer);
}

static void background_reads_end_or_are_cancelled(const prefixfs_reader* reader,
                                                  const uint8_t* data) {
  prefixfs_read *cancelled, *read;
  uint8_t block[BLOCK_BYTES];
  size_t count;
  OK(prefixfs_reader_start_read(reader, 0, SIZE_MAX, &cancelled));
  OK(prefixfs_reader_start_read(reader, 77, sizeof block, &read));
  prefixfs_read_free(cancelled);
  FAILS(PREFIXFS_INVALID_INPUT, prefixfs_read_wait(read, sizeof block - 1, block, &count));
  CHECK(prefixfs_read_is_done(read));
  OK(prefixfs_read_wait(read, sizeof block, block, &count));
  CHECK(count == sizeof block && memcmp(block, data + 77, count) == 0);
  prefixfs_read_free(read);
}

static void ranges_are_short_only_at_the_end(const prefixfs_reader* reader, const uint8_t* data) {
  uint8_t blocks[4][BLOCK_BYTES];
  void* buffers[] = {blocks[0], blocks[1], blocks[2], blocks[3], NULL};
  uint64_t offsets[] = {3 << 20, LARGE_BYTES - 10, 1, UINT64_MAX, 5};
  size_t lens[] = {BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES, 0};
  size_t expected[] = {BLOCK_BYTES, 10, BLOCK_BYTES, 0, 0}, counts[5], count;
  OK(prefixfs_reader_read_ranges(reader, 5, offsets, lens, buffers, counts));
  OK(prefixfs_reader_read_ranges(reader, 0, NULL, NULL, NULL, NULL));
  for (size_t i = 0; i < 5; i++) {
    CHECK(counts[i] == expected[i]);
    CHECK(counts[i] == 0 || memcmp(buffers[i], data + offsets[i], counts[i]) == 0);
    OK(prefixfs_reader_read_at(reader, offsets[i], lens[i], buffers[i], &count));
    CHECK(count == expected[i]);
  }
}

static void the_whole_file_reads_back(const prefixfs_reader* reader, const uint8_t* data) {
  uint8_t* copy = malloc(LARGE_BYTES);
  uint64_t size;
  size_t count;
  OK(prefixfs_reader_size(reader, &size));
  OK(prefixfs_reader_prefetch(reader, 0, SIZE_MAX));
  OK(prefixfs_reader_prefetch(reader, UINT64_MAX, SIZE_MAX));
  OK(prefixfs_reader_read_at(reader, 0, LARGE_BYTES, copy, &count));
  CHECK(size == LARGE_BYTES && count == size && memcmp(copy, data, count) == 0);
  free(copy);
}

void test_files(void) {
  uint8_t written_id[PREFIXFS_CONTENT_ID_BYTES], read_id[PREFIXFS_CONTENT_ID_BYTES];
  uint8_t* data = malloc(LARGE_BYTES);
  for (size_t i = 0; i < LARGE_BYTES; i++) data[i] = (uint8_t)(i % 251);
  prefixfs_fs* fs = open_fs("files", "");
  a_writer_appends_and_truncates(fs);
  write_large(fs, data, written_id);

  prefixfs_reader* reader;
  fs = open_fs("files", "&read_only=true");
  OK(prefixfs_fs_open_reader(fs, "large", &reader));
  prefixfs_fs_free(fs);
  CHECK(prefixfs_reader_content_id(reader, read_id));
  CHECK(!on_volume() || memcmp(written_id, read_id, sizeof read_id) == 0);
  background_reads_end_or_are_cancelled(reader, data);
  ranges_are_short_only_at_the_end(reader, data);
  the_whole_file_reads_back(reader, data);
  prefixfs_reader_free(reader);
  free(data);
}
