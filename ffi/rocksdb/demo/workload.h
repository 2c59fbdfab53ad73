// Filling databases, and restoring them into fewer or more, as a stream processor does to rescale.
//
// It needs only RocksDB and takes any Env, so the demo, the tests and the benchmark share it.

#pragma once

#include <rocksdb/db.h>
#include <rocksdb/env.h>

#include <memory>
#include <string>
#include <vector>

namespace prefixfs::workload {

using rocksdb::Status;

// The numbers of the keys that one database holds: `begin` up to, and without, `end`.
struct KeyRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Instance {
  std::string path;
  KeyRange keys;
};

struct Workload {
  rocksdb::Env* env = rocksdb::Env::Default();
  uint64_t total_keys = 4 * 65536;
  size_t value_bytes = 1024;
  size_t memtable_bytes = 8 << 20;

  // `count` databases that share the keys evenly, at `stem` followed by 0, 1 and so on.
  std::vector<Instance> Split(const std::string& stem, int count) const;
  // Bloom filters, and no compression or automatic compaction.
  rocksdb::Options DatabaseOptions() const;
  // Bytes that look random, and depend only on the number.
  std::string Value(uint64_t number) const;
};

// Keys sort as their numbers do.
std::string Key(uint64_t number);

// An open database with the column family "state", which holds the keys, and "idle", which is
// empty.
class Database {
 public:
  static constexpr const char* kState = "state";
  static constexpr const char* kIdle = "idle";

  Database() = default;
  Database(const Database&) = delete;
  ~Database() { Close().PermitUncheckedError(); }

  Status Open(const rocksdb::Options& options, const std::string& path,
              const std::vector<std::string>& families = {kState, kIdle});
  Status Close();

  rocksdb::DB* operator->() const { return db_.get(); }
  rocksdb::DB* get() const { return db_.get(); }
  // Null if there is none by that name.
  rocksdb::ColumnFamilyHandle* Family(const std::string& name) const;
  // Takes over the handle of a column family that was made after opening.
  void Adopt(rocksdb::ColumnFamilyHandle* family) { families_.push_back(family); }

 private:
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
};

// Makes each database and writes its keys, with no WAL.
Status Fill(const Workload& workload, const std::vector<Instance>& instances);

struct Restored {
  uint64_t tables = 0;
  uint64_t table_bytes = 0;
};

// Makes each of `targets` from the `sources` that hold its keys: exports their column families,
// imports the exports with move_files, clips to its range, and deletes the exports.
Status Restore(const Workload& workload, const std::vector<Instance>& sources,
               const std::vector<Instance>& targets, Restored* restored);

// Scans each database. Corruption unless it holds exactly its keys, with their values.
Status Verify(const Workload& workload, const std::vector<Instance>& instances);

Status Destroy(const Workload& workload, const std::vector<Instance>& instances);

// Calls one of DB's Open functions, whose result is a raw pointer in older releases of RocksDB.
template <typename Open>
Status OpenInto(std::unique_ptr<rocksdb::DB>* db, Open open) {
#if ROCKSDB_MAJOR >= 10
  return open(db);
#else
  rocksdb::DB* opened = nullptr;
  Status status = open(&opened);
  db->reset(opened);
  return status;
#endif
}

}  // namespace prefixfs::workload
