#include "workload.h"

#include <rocksdb/convenience.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <map>

#define RETURN_IF_FAILED(call) \
  if (Status failure = (call); !failure.ok()) return failure

namespace prefixfs::workload {
namespace {

using Export = std::unique_ptr<rocksdb::ExportImportFilesMetaData>;

// What one target imports.
struct Exports {
  std::map<std::string, std::vector<Export>> by_family;
  std::vector<std::string> directories;
  KeyRange keys{UINT64_MAX, 0};
};

uint64_t SplitMix64(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Status FillOne(const Workload& workload, const Instance& instance) {
  rocksdb::Options options = workload.DatabaseOptions();
  options.create_if_missing = options.create_missing_column_families = true;
  options.error_if_exists = true;
  Database db;
  RETURN_IF_FAILED(db.Open(options, instance.path));
  rocksdb::ColumnFamilyHandle* state = db.Family(Database::kState);
  rocksdb::WriteOptions no_wal;
  no_wal.disableWAL = true;
  for (uint64_t number = instance.keys.begin; number < instance.keys.end; ++number) {
    RETURN_IF_FAILED(db->Put(no_wal, state, Key(number), workload.Value(number)));
  }
  RETURN_IF_FAILED(db->Flush(rocksdb::FlushOptions(), state));
  return db.Close();
}

Status ExportFamilies(const Workload& workload, const Instance& source, const std::string& stem,
                      Exports* exports) {
  Database db;
  RETURN_IF_FAILED(db.Open(workload.DatabaseOptions(), source.path));
  rocksdb::Checkpoint* created = nullptr;
  RETURN_IF_FAILED(rocksdb::Checkpoint::Create(db.get(), &created));
  const std::unique_ptr<rocksdb::Checkpoint> checkpoint(created);
  for (const char* family : {Database::kState, Database::kIdle}) {
    const std::string directory = stem + std::to_string(exports->directories.size());
    rocksdb::ExportImportFilesMetaData* exported = nullptr;
    RETURN_IF_FAILED(checkpoint->ExportColumnFamily(db.Family(family), directory, &exported));
    Export owned(exported);
    exports->directories.push_back(directory);
    // An import refuses an export with no tables.
    if (!owned->files.empty()) exports->by_family[family].push_back(std::move(owned));
  }
  exports->keys.begin = std::min(exports->keys.begin, source.keys.begin);
  exports->keys.end = std::max(exports->keys.end, source.keys.end);
  return db.Close();
}

Status Import(Database& db, const rocksdb::ColumnFamilyOptions& options, const std::string& name,
              const std::vector<Export>& exports, rocksdb::ColumnFamilyHandle** family) {
  rocksdb::ImportColumnFamilyOptions move;
  move.move_files = true;
#if ROCKSDB_MAJOR >= 9
  std::vector<const rocksdb::ExportImportFilesMetaData*> all;
  for (const Export& one : exports) all.push_back(one.get());
#else
  // This release imports a single export, so the lists of tables are joined. Its level 0 cannot
  // hold tables whose sequence numbers collide, so they go to the last level. That is right for
  // tables that do not overlap, and the import checks that they do not.
  rocksdb::ExportImportFilesMetaData all;
  for (const Export& one : exports) {
    all.db_comparator_name = one->db_comparator_name;
    all.files.insert(all.files.end(), one->files.begin(), one->files.end());
  }
  for (auto& table : all.files) table.level = options.num_levels - 1;
#endif
  return db->CreateColumnFamilyWithImport(options, name, move, all, family);
}

Status DropKeys(Database& db, KeyRange keys) {
  if (keys.begin >= keys.end) return Status::OK();
  rocksdb::ColumnFamilyHandle* state = db.Family(Database::kState);
  const std::string begin_key = Key(keys.begin), end_key = Key(keys.end);
  const rocksdb::Slice begin(begin_key), end(end_key);
  const rocksdb::RangePtr range(&begin, &end);
  RETURN_IF_FAILED(rocksdb::DeleteFilesInRanges(db.get(), state, &range, 1, /*include_end=*/false));
  rocksdb::WriteOptions durable;
  durable.sync = true;
  return db->DeleteRange(durable, state, begin, end);
}

Status RestoreOne(const Workload& workload, const std::vector<Instance>& sources,
                  const Instance& target, Restored* restored) {
  Exports exports;
  for (const Instance& source : sources) {
    if (source.keys.end <= target.keys.begin || target.keys.end <= source.keys.begin) continue;
    RETURN_IF_FAILED(ExportFamilies(workload, source, target.path + "-export", &exports));
  }
  rocksdb::Options options = workload.DatabaseOptions();
  options.create_if_missing = options.create_missing_column_families = true;
  options.error_if_exists = true;
  std::vector<std::string> empty_families;
  for (const char* name : {Database::kState, Database::kIdle}) {
    if (exports.by_family.count(name) == 0) empty_families.push_back(name);
  }
  Database db;
  RETURN_IF_FAILED(db.Open(options, target.path, empty_families));
  for (const auto& [name, of_family] : exports.by_family) {
    rocksdb::ColumnFamilyHandle* family = nullptr;
    RETURN_IF_FAILED(Import(db, options, name, of_family, &family));
    db.Adopt(family);
    for (const Export& imported : of_family) {
      restored->tables += imported->files.size();
      for (const auto& table : imported->files) restored->table_bytes += table.size;
    }
  }
  RETURN_IF_FAILED(DropKeys(db, {exports.keys.begin, target.keys.begin}));
  RETURN_IF_FAILED(DropKeys(db, {target.keys.end, exports.keys.end}));
  // The import moved the tables out, so these are empty.
  for (const std::string& directory : exports.directories) {
    RETURN_IF_FAILED(workload.env->DeleteDir(directory));
  }
  return db.Close();
}

Status VerifyFamily(const Workload& workload, Database& db, const char* family, KeyRange keys) {
  const std::unique_ptr<rocksdb::Iterator> entry(
      db->NewIterator(rocksdb::ReadOptions(), db.Family(family)));
  uint64_t number = keys.begin;
  for (entry->SeekToFirst(); entry->Valid(); entry->Next(), ++number) {
    if (number == keys.end || entry->key() != Key(number)) {
      return Status::Corruption(db->GetName(), "unexpected key " + entry->key().ToString());
    }
    if (entry->value() != workload.Value(number)) {
      return Status::Corruption(db->GetName(), "wrong value for " + Key(number));
    }
  }
  RETURN_IF_FAILED(entry->status());
  if (number != keys.end) return Status::Corruption(db->GetName(), "missing key " + Key(number));
  return Status::OK();
}

}  // namespace

std::vector<Instance> Workload::Split(const std::string& stem, int count) const {
  std::vector<Instance> instances;
  for (int i = 0; i < count; ++i) {
    instances.push_back(
        {stem + std::to_string(i), {total_keys * i / count, total_keys * (i + 1) / count}});
  }
  return instances;
}

rocksdb::Options Workload::DatabaseOptions() const {
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::Options options;
  options.env = env;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;
  options.disable_auto_compactions = true;
  options.write_buffer_size = memtable_bytes;
  return options;
}

std::string Workload::Value(uint64_t number) const {
  std::string value(value_bytes, '\0');
  uint64_t state = SplitMix64(number);
  for (size_t at = 0; at < value_bytes; at += sizeof state) {
    const uint64_t bits = SplitMix64(state);
    memcpy(&value[at], &bits, std::min(sizeof bits, value_bytes - at));
  }
  return value;
}

std::string Key(uint64_t number) {
  char text[32];
  snprintf(text, sizeof text, "key%013" PRIu64, number);
  return text;
}

Status Database::Open(const rocksdb::Options& options, const std::string& path,
                      const std::vector<std::string>& families) {
  RETURN_IF_FAILED(Close());
  std::vector<rocksdb::ColumnFamilyDescriptor> descriptors;
  descriptors.emplace_back(rocksdb::kDefaultColumnFamilyName, options);
  for (const std::string& name : families) descriptors.emplace_back(name, options);
  return OpenInto(&db_, [&](auto* db) {
    return rocksdb::DB::Open(options, path, descriptors, &families_, db);
  });
}

Status Database::Close() {
  if (!db_) return Status::OK();
  for (auto* family : families_) db_->DestroyColumnFamilyHandle(family).PermitUncheckedError();
  families_.clear();
  Status closed = db_->Close();
  db_.reset();
  return closed;
}

rocksdb::ColumnFamilyHandle* Database::Family(const std::string& name) const {
  for (auto* family : families_) {
    if (family->GetName() == name) return family;
  }
  return nullptr;
}

Status Fill(const Workload& workload, const std::vector<Instance>& instances) {
  for (const Instance& instance : instances) {
    RETURN_IF_FAILED(FillOne(workload, instance));
  }
  return Status::OK();
}

Status Restore(const Workload& workload, const std::vector<Instance>& sources,
               const std::vector<Instance>& targets, Restored* restored) {
  *restored = {};
  for (const Instance& target : targets) {
    RETURN_IF_FAILED(RestoreOne(workload, sources, target, restored));
  }
  return Status::OK();
}

Status Verify(const Workload& workload, const std::vector<Instance>& instances) {
  for (const Instance& instance : instances) {
    Database db;
    RETURN_IF_FAILED(db.Open(workload.DatabaseOptions(), instance.path));
    RETURN_IF_FAILED(VerifyFamily(workload, db, Database::kState, instance.keys));
    RETURN_IF_FAILED(VerifyFamily(workload, db, Database::kIdle, {}));
    RETURN_IF_FAILED(db.Close());
  }
  return Status::OK();
}

Status Destroy(const Workload& workload, const std::vector<Instance>& instances) {
  for (const Instance& instance : instances) {
    RETURN_IF_FAILED(rocksdb::DestroyDB(instance.path, workload.DatabaseOptions()));
    // DestroyDB reports success also when it could not list the directory.
    const Status left = workload.env->FileExists(instance.path + "/CURRENT");
    if (!left.IsNotFound()) return left.ok() ? Status::IOError(instance.path, "remains") : left;
  }
  return Status::OK();
}

}  // namespace prefixfs::workload
