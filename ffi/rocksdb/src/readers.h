// Files open for reading.

#pragma once

#include <rocksdb/version.h>

#include <mutex>
#include <optional>
#include <vector>

#include "call.h"

namespace prefixfs {

// The callback of ReadAsync, whose type differs between releases of RocksDB.
template <typename Callback, typename... Rest>
Callback CallbackOf(IOStatus (rocksdb::FSRandomAccessFile::*)(rocksdb::FSReadRequest&,
                                                              const IOOptions&, Callback, Rest...));
using ReadCallback = decltype(CallbackOf(&rocksdb::FSRandomAccessFile::ReadAsync));

class SequentialFile final : public rocksdb::FSSequentialFile {
 public:
  explicit SequentialFile(Owned<prefixfs_reader> reader) : reader_(std::move(reader)) {}

  IOStatus Read(size_t n, const IOOptions&, Slice* result, char* scratch, IODebugContext*) override;
  IOStatus Skip(uint64_t n) override;

 private:
  const Owned<prefixfs_reader> reader_;
  uint64_t offset_ = 0;
};

class RandomAccessFile final : public rocksdb::FSRandomAccessFile {
 public:
  explicit RandomAccessFile(Owned<prefixfs_reader> reader) : reader_(std::move(reader)) {}

  IOStatus Read(uint64_t offset, size_t n, const IOOptions&, Slice* result, char* scratch,
                IODebugContext*) const override;
  IOStatus Prefetch(uint64_t offset, size_t n, const IOOptions&, IODebugContext*) override;
  IOStatus MultiRead(rocksdb::FSReadRequest* requests, size_t count, const IOOptions&,
                     IODebugContext*) override;
  IOStatus ReadAsync(rocksdb::FSReadRequest& request, const IOOptions&, ReadCallback callback,
                     void* callback_argument, void** io_handle, rocksdb::IOHandleDeleter* deleter,
                     IODebugContext*) override;
#if ROCKSDB_MAJOR >= 11
  IOStatus GetFileSize(uint64_t* size) override {
    return Call(prefixfs_reader_size, reader_, size);
  }
#endif

 private:
  IOStatus ReadMapped(uint64_t offset, size_t n, Slice* result) const;

  const Owned<prefixfs_reader> reader_;
  mutable std::mutex mapped_mutex_;
  mutable std::optional<std::string> mapped_;
};

// Waits for reads that ReadAsync started, and runs their callbacks on this thread.
void FinishReads(const std::vector<void*>& io_handles);

// Cancels reads that ReadAsync started, and tells their callbacks so.
void AbortReads(const std::vector<void*>& io_handles);

}  // namespace prefixfs
