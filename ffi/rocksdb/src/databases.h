// The databases that are open on one file system, each known by the directory of its lock.

#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>

namespace prefixfs {

// A failed write to a MANIFEST may still land. Ingestion and import then delete the tables that it
// names, and the database would never open again. So deletes wait until that MANIFEST is replaced.
class Databases {
 public:
  void Locked(const std::string& lock_path) {
    const std::lock_guard lock(mutex_);
    open_[DirectoryOf(lock_path)].locks++;
  }

  void Unlocked(const std::string& lock_path) {
    const std::lock_guard lock(mutex_);
    const auto database = open_.find(DirectoryOf(lock_path));
    if (database != open_.end() && --database->second.locks == 0) open_.erase(database);
  }

  void WriteFailed(const std::string& path) {
    if (NameOf(path).rfind("MANIFEST", 0) == 0) SetManifest(DirectoryOf(path), kInDoubt);
  }

  void Renamed(const std::string& to, bool ok) {
    if (NameOf(to) == "CURRENT") SetManifest(DirectoryOf(to), ok ? kSwitching : kInDoubt);
  }

  void DirectorySynced(const std::string& path, bool ok) {
    const std::lock_guard lock(mutex_);
    const auto database = open_.find(DirectoryOf(path + "/name"));
    if (database != open_.end() && database->second.manifest == kSwitching) {
      database->second.manifest = ok ? kKnown : kInDoubt;
    }
  }

  bool AnyOpen() const {
    const std::lock_guard lock(mutex_);
    return !open_.empty();
  }

  // A file outside the databases' directories may be in any one's `db_paths`.
  bool MustKeep(const std::string& path) const {
    const std::lock_guard lock(mutex_);
    const auto in_doubt = [](const auto& entry) { return entry.second.manifest == kInDoubt; };
    const auto owner = open_.find(DirectoryOf(path));
    return owner != open_.end() ? in_doubt(*owner)
                                : std::any_of(open_.begin(), open_.end(), in_doubt);
  }

 private:
  // A new MANIFEST is switched to by a rename, which the next sync of its directory makes durable.
  enum Manifest { kKnown, kSwitching, kInDoubt };

  struct Database {
    size_t locks = 0;
    Manifest manifest = kKnown;
  };

  static std::string NameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

  static std::string DirectoryOf(const std::string& path) {
    return std::filesystem::path("/" + path).lexically_normal().parent_path();
  }

  void SetManifest(const std::string& directory, Manifest manifest) {
    const std::lock_guard lock(mutex_);
    const auto database = open_.find(directory);
    if (database != open_.end()) database->second.manifest = manifest;
  }

  mutable std::mutex mutex_;
  std::map<std::string, Database> open_;
};

}  // namespace prefixfs
