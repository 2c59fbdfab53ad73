// A read-only store, as read-only and secondary instances need it.

#pragma once

#include <mutex>
#include <set>

#include "file_system.h"

namespace prefixfs {

// Those instances make a directory and an info LOG even though they store nothing. This lets them,
// and keeps neither. Every other change still fails.
class ReadOnlyFileSystem final : public StoreFileSystem {
 public:
  using StoreFileSystem::StoreFileSystem;

  IOStatus NewSequentialFile(const std::string& path, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file,
                             IODebugContext* debug) override;
  IOStatus NewLogger(const std::string&, const IOOptions&, std::shared_ptr<rocksdb::Logger>* logger,
                     IODebugContext*) override;
  IOStatus CreateDirIfMissing(const std::string& path, const IOOptions&, IODebugContext*) override;
  IOStatus GetChildrenFileAttributes(const std::string& path, const IOOptions& options,
                                     std::vector<rocksdb::FileAttributes>* children,
                                     IODebugContext* debug) override;
  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                      IODebugContext* debug) override;

 private:
  std::mutex mutex_;
  std::set<std::string> pretended_dirs_;
};

}  // namespace prefixfs
