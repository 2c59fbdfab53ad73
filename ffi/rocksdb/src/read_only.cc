#include "read_only.h"

#include <filesystem>

namespace prefixfs {
namespace {

class SilentLogger final : public rocksdb::Logger {
 public:
  using Logger::Logv;
  void Logv(const char*, va_list) override {}
  size_t GetLogFileSize() const override { return 0; }

 private:
  Status CloseImpl() override { return Status::OK(); }
};

}  // namespace

// Every open and every catch-up starts by reading CURRENT. Refreshing there and nowhere else costs
// one look at the store, and on a volume all that the engine then reads is from the same moment.
IOStatus ReadOnlyFileSystem::NewSequentialFile(const std::string& path, const FileOptions& options,
                                               std::unique_ptr<rocksdb::FSSequentialFile>* file,
                                               IODebugContext* debug) {
  if (std::filesystem::path(path).filename() == "CURRENT") {
    if (Outcome refreshed = Call(prefixfs_fs_refresh, handle()); !refreshed.ok()) return refreshed;
  }
  return StoreFileSystem::NewSequentialFile(path, options, file, debug);
}

IOStatus ReadOnlyFileSystem::NewLogger(const std::string&, const IOOptions&,
                                       std::shared_ptr<rocksdb::Logger>* logger, IODebugContext*) {
  *logger = std::make_shared<SilentLogger>();
  return IOStatus::OK();
}

IOStatus ReadOnlyFileSystem::CreateDirIfMissing(const std::string& path, const IOOptions&,
                                                IODebugContext*) {
  const std::lock_guard lock(mutex_);
  pretended_dirs_.insert(NormalPath("/" + path));
  return IOStatus::OK();
}

IOStatus ReadOnlyFileSystem::GetChildrenFileAttributes(
    const std::string& path, const IOOptions& options,
    std::vector<rocksdb::FileAttributes>* children, IODebugContext* debug) {
  IOStatus listed = StoreFileSystem::GetChildrenFileAttributes(path, options, children, debug);
  const std::lock_guard lock(mutex_);
  const bool pretended = listed.IsNotFound() && pretended_dirs_.count(NormalPath("/" + path)) > 0;
  return pretended ? IOStatus::OK() : listed;
}

// Before it starts a LOG, the engine moves aside any that an earlier, writable run left.
IOStatus ReadOnlyFileSystem::RenameFile(const std::string& from, const std::string& to,
                                        const IOOptions& options, IODebugContext* debug) {
  const bool rolls_info_log =
      to.rfind(from + ".old.", 0) == 0 && to.find("LOG.old.") != std::string::npos;
  return rolls_info_log ? IOStatus::OK() : StoreFileSystem::RenameFile(from, to, options, debug);
}

}  // namespace prefixfs
