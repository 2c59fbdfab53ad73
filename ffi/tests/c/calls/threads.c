// Threads that share a file system, a reader and a writer.

#include <pthread.h>
#include <stdio.h>

#include "../check.h"

enum { THREADS = 4, ROUNDS = 5, RECORD_BYTES = 100 };

struct worker {
  const prefixfs_fs* fs;
  const prefixfs_reader* reader;
  const prefixfs_writer* writer;
  char letter;
};

static void* work(void* argument) {
  const struct worker* worker = argument;
  char record[RECORD_BYTES], from[32], to[32], text[6];
  size_t count;
  memset(record, worker->letter, sizeof record);
  for (int round = 0; round < ROUNDS; round++) {
    OK(prefixfs_writer_append(worker->writer, record, sizeof record));
    OK(prefixfs_writer_sync(worker->writer));
    OK(prefixfs_reader_read_at(worker->reader, 0, sizeof text, text, &count));
    CHECK(count == sizeof text && memcmp(text, "shared", count) == 0);
    snprintf(from, sizeof from, "new/%c%d", worker->letter, round);
    snprintf(to, sizeof to, "done/%c%d", worker->letter, round);
    write_file(worker->fs, from, from);
    OK(prefixfs_fs_rename(worker->fs, from, to));
    CHECK(file_holds(worker->fs, to, from));
  }
  return NULL;
}

static void every_record_is_whole(const prefixfs_fs* fs) {
  prefixfs_reader* reader;
  char records[THREADS * ROUNDS][RECORD_BYTES];
  int seen[THREADS] = {0};
  size_t count;
  OK(prefixfs_fs_open_reader(fs, "log", &reader));
  OK(prefixfs_reader_read_at(reader, 0, sizeof records, records, &count));
  CHECK(count == sizeof records);
  for (int i = 0; i < THREADS * ROUNDS; i++) {
    CHECK(memcmp(records[i], records[i] + 1, RECORD_BYTES - 1) == 0);
    CHECK(records[i][0] >= 'a' && records[i][0] < 'a' + THREADS);
    CHECK(++seen[records[i][0] - 'a'] <= ROUNDS);
  }
  prefixfs_reader_free(reader);
}

void test_threads(void) {
  prefixfs_fs* fs = open_fs("threads", "");
  prefixfs_reader* reader;
  prefixfs_writer* writer;
  write_file(fs, "shared", "shared");
  OK(prefixfs_fs_open_reader(fs, "shared", &reader));
  OK(prefixfs_fs_open_writer(fs, "log", PREFIXFS_WRITE_CREATE, &writer));

  struct worker workers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (struct worker){fs, reader, writer, (char)('a' + i)};
    CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  OK(prefixfs_writer_close(writer));
  every_record_is_whole(fs);
  prefixfs_writer_free(writer);
  prefixfs_reader_free(reader);
  prefixfs_fs_free(fs);
}
