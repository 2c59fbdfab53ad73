#include "readers.h"

#include <algorithm>

namespace prefixfs {
namespace {

using rocksdb::FSReadRequest;

// The engine's request does not outlive ReadAsync, so this keeps its own.
struct PendingRead {
  Owned<prefixfs_read> read;  // Null once the callback has run.
  FSReadRequest request;
  ReadCallback callback;
  void* callback_argument;

  void Complete(IOStatus status, size_t count) {
    read.reset();
    request.status = std::move(status);
    request.result = Slice(request.scratch, count);
    callback(request, callback_argument);
  }
};

IOStatus ReadAt(const Owned<prefixfs_reader>& reader, uint64_t offset, size_t n, char* scratch,
                Slice* result) {
  size_t count = 0;
  const Outcome outcome = Call(prefixfs_reader_read_at, reader, offset, n, scratch, &count);
  *result = Slice(scratch, count);
  return outcome;
}

}  // namespace

IOStatus SequentialFile::Read(size_t n, const IOOptions&, Slice* result, char* scratch,
                              IODebugContext*) {
  IOStatus status = ReadAt(reader_, offset_, n, scratch, result);
  offset_ += result->size();
  return status;
}

IOStatus SequentialFile::Skip(uint64_t n) {
  offset_ += std::min(n, UINT64_MAX - offset_);
  return IOStatus::OK();
}

IOStatus RandomAccessFile::Read(uint64_t offset, size_t n, const IOOptions&, Slice* result,
                                char* scratch, IODebugContext*) const {
  if (scratch == nullptr && n > 0) return ReadMapped(offset, n, result);
  return ReadAt(reader_, offset, n, scratch, result);
}

// Under allow_mmap_reads, plain and cuckoo tables bring no buffer, and keep the pointer they get.
IOStatus RandomAccessFile::ReadMapped(uint64_t offset, size_t n, Slice* result) const {
  const std::lock_guard lock(mapped_mutex_);
  *result = Slice();
  if (!mapped_) {
    uint64_t size = 0;
    if (Outcome sized = Call(prefixfs_reader_size, reader_, &size); !sized.ok()) return sized;
    std::string bytes(size, '\0');
    Slice whole;
    if (IOStatus read = ReadAt(reader_, 0, size, bytes.data(), &whole); !read.ok()) return read;
    bytes.resize(whole.size());
    mapped_ = std::move(bytes);
  }
  const size_t start = std::min<uint64_t>(offset, mapped_->size());
  *result = Slice(mapped_->data() + start, std::min(n, mapped_->size() - start));
  return IOStatus::OK();
}

IOStatus RandomAccessFile::Prefetch(uint64_t offset, size_t n, const IOOptions&, IODebugContext*) {
  return Call(prefixfs_reader_prefetch, reader_, offset, n);
}

IOStatus RandomAccessFile::MultiRead(FSReadRequest* requests, size_t count, const IOOptions&,
                                     IODebugContext*) {
  if (count == 0) return IOStatus::OK();
  std::vector<uint64_t> offsets(count);
  std::vector<size_t> lengths(count), read(count);
  std::vector<void*> buffers(count);
  for (size_t i = 0; i < count; ++i) {
    offsets[i] = requests[i].offset;
    lengths[i] = requests[i].len;
    buffers[i] = requests[i].scratch;
  }
  IOStatus status = Call(prefixfs_reader_read_ranges, reader_, count, offsets.data(),
                         lengths.data(), buffers.data(), read.data());
  for (size_t i = 0; i < count; ++i) {
    requests[i].status = status;
    requests[i].result = Slice(requests[i].scratch, read[i]);
  }
  return status;
}

IOStatus RandomAccessFile::ReadAsync(FSReadRequest& request, const IOOptions&,
                                     ReadCallback callback, void* callback_argument,
                                     void** io_handle, rocksdb::IOHandleDeleter* deleter,
                                     IODebugContext*) {
  auto pending = std::make_unique<PendingRead>();
  const Outcome started =
      Call(prefixfs_reader_start_read, reader_, request.offset, request.len, &pending->read);
  if (!started.ok()) return started;
  pending->request.offset = request.offset;
  pending->request.len = request.len;
  pending->request.scratch = request.scratch;
  pending->callback = std::move(callback);
  pending->callback_argument = callback_argument;
  *deleter = [](void* handle) { delete static_cast<PendingRead*>(handle); };
  *io_handle = pending.release();
  return IOStatus::OK();
}

void FinishReads(const std::vector<void*>& io_handles) {
  for (void* handle : io_handles) {
    auto* pending = static_cast<PendingRead*>(handle);
    if (pending == nullptr || !pending->read) continue;
    size_t count = 0;
    IOStatus status = Call(prefixfs_read_wait, pending->read, pending->request.len,
                           pending->request.scratch, &count);
    pending->Complete(std::move(status), count);
  }
}

void AbortReads(const std::vector<void*>& io_handles) {
  for (void* handle : io_handles) {
    auto* pending = static_cast<PendingRead*>(handle);
    if (pending != nullptr && pending->read) pending->Complete(IOStatus::Aborted(), 0);
  }
}

}  // namespace prefixfs
