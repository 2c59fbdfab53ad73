// The features that write, read and remove tables and the files beside them.

#include <rocksdb/convenience.h>
#include <rocksdb/file_checksum.h>
#include <rocksdb/sst_file_manager.h>
#include <rocksdb/statistics.h>
#include <rocksdb/table.h>
#include <rocksdb/trace_reader_writer.h>
#include <rocksdb/utilities/options_util.h>
#include <rocksdb/utilities/replayer.h>

#include "harness.h"

namespace prefixfs::test {
namespace {

// Flushes, compacts, and reads back through a new Env.
void RoundTrip(Rig& rig, const std::function<void(Options&)>& configure) {
  for (const bool writes : {true, false}) {
    Options options = rig.options();
    configure(options);
    Db db(options);
    if (writes) {
      db.PutAndFlush({0, 600});
      db.PutAndFlush({400, 1000});
      db.Compact();
      db.PutAndFlush({1000, 1100});
    }
    std::string value;
    CHECK_OK(db->Get({}, Key(500), &value));
    CHECK(value == Value(500));
    db.Expect({0, 1100});
    db.Close();
    if (writes) rig.Reopen();
  }
}

TEST(TablesPassTheirChecksums, kAny) {
  const auto configure = [](Options& options) {
    options.file_checksum_gen_factory = rocksdb::GetFileChecksumGenCrc32cFactory();
    options.paranoid_file_checks = true;
    options.bytes_per_sync = 4096;
    options.strict_bytes_per_sync = true;
    options.use_fsync = true;
    options.max_open_files = 20;
  };
  RoundTrip(rig, configure);
  Options options = rig.options();
  configure(options);
  Db db(options);
  CHECK_OK(db->VerifyChecksum());
  CHECK_OK(db->VerifyFileChecksums({}));
}

TEST(DirectIoOptionsAreAccepted, kAny) {
  RoundTrip(rig, [](Options& options) {
    options.use_direct_reads = options.use_direct_io_for_flush_and_compaction = true;
  });
}

TEST(MmapOptionsAreAccepted, kAny) {
  RoundTrip(rig,
            [](Options& options) { options.allow_mmap_reads = options.allow_mmap_writes = true; });
}

TEST(MappedPlainTablesWork, kAny) {
  RoundTrip(rig, [](Options& options) {
    rocksdb::PlainTableOptions total_order;
    total_order.hash_table_ratio = 0;
    options.table_factory.reset(rocksdb::NewPlainTableFactory(total_order));
    options.allow_mmap_reads = true;
  });
}

TEST(BlobFilesAreWrittenAndCollected, kAny) {
  RoundTrip(rig, [](Options& options) {
    options.enable_blob_files = options.enable_blob_garbage_collection = true;
    options.blob_garbage_collection_age_cutoff = 1;
  });
  // The compaction made one of the first two.
  CHECK_THAT(Children(rig.env(), "/db", ".blob").size(), ==, 2);
}

TEST(TablesSpreadOverDbPaths, kAny) {
  rig.Reopen("&local_path=" + rig.Local("hot"));
  Options options = rig.options();
  options.db_paths = {{rig.Local("hot"), 1 << 30}, {"/cold", 1 << 30}};
  Db db(options);
  db.PutAndFlush({0, 500});
  rocksdb::CompactRangeOptions to_cold;
  to_cold.target_path_id = 1;
  CHECK_OK(db->CompactRange(to_cold, nullptr, nullptr));
  db.PutAndFlush({500, 1000});
  db.Close();
  CHECK_THAT(Children(Env::Default(), rig.Local("hot"), ".sst").size(), ==, 1);
  CHECK_THAT(Children(rig.env(), "/cold", ".sst").size(), ==, 1);
  rocksdb::ReadOptions in_background;
  in_background.async_io = true;
  in_background.readahead_size = 16 << 10;
  Db(options).Expect({0, 1000}, in_background);
}

TEST(MultiGetAndAsyncScansReadRightly, kAny) {
  {
    Db db(rig.options());
    for (uint64_t table = 0; table < 3; ++table) db.PutAndFlush({table * 2000, (table + 1) * 2000});
  }
  for (const bool async_io : {false, true}) {
    rig.Reopen();
    Db db(rig.options());
    rocksdb::ReadOptions options;
    options.async_io = options.adaptive_readahead = async_io;
    options.fill_cache = false;
    constexpr size_t kCount = 62, kStep = 100;
    Words texts;
    for (size_t i = 0; i < kCount; ++i) texts.push_back(Key(i * kStep));
    const std::vector<Slice> keys(texts.begin(), texts.end());
    rocksdb::PinnableSlice values[kCount];
    Status statuses[kCount];
    db->MultiGet(options, db->DefaultColumnFamily(), kCount, keys.data(), values, statuses);
    for (size_t i = 0; i < kCount; ++i) {
      CHECK(i * kStep < 6000 ? values[i] == Value(i * kStep) : statuses[i].IsNotFound());
    }
    db.Expect({0, 6000}, options);
    // Seeking away, and stopping early, abort the reads in flight.
    options.readahead_size = 32 << 10;
    const std::unique_ptr<rocksdb::Iterator> entry(db->NewIterator(options));
    for (uint64_t number : {5000, 100, 3000}) {
      entry->Seek(Key(number));
      for (int step = 0; step < 200 && entry->Valid(); ++step) entry->Next();
      CHECK(entry->Valid() && entry->value() == Value(number + 200));
    }
  }
}

TEST(TheFileManagerEmptiesItsTrash, kAny) {
  Options options = rig.options();
  options.sst_file_manager.reset(rocksdb::NewSstFileManager(
      rig.env(), nullptr, "", /*rate_bytes_per_sec=*/10 << 20, true, nullptr,
      /*max_trash_db_ratio=*/100, /*bytes_max_delete_chunk=*/4096));
  options.statistics = rocksdb::CreateDBStatistics();
  Db db(options);
  db.PutAndFlush({0, 600});
  db.PutAndFlush({400, 1000});
  db.Compact();
  WaitUntil("the trash is empty", [&] {
    return options.sst_file_manager->GetTrackedFiles().size() == 1 &&
           Children(rig.env(), "/db", ".trash").empty();
  });
  CHECK_THAT(options.statistics->getTickerCount(rocksdb::FILES_MARKED_TRASH), >=, 2);
  const std::string table = "/db/" + Children(rig.env(), "/db", ".sst").at(0);
  CHECK_THAT(options.sst_file_manager->GetTotalSize(), ==, Contents(rig.env(), table).size());
  db.Expect({0, 1000});
}

TEST(RepairRebuildsALostManifest, kAny) {
  Db db(rig.options());
  db.PutAndFlush({0, 300});
  db.Put({300, 400});
  db.Close();
  for (const std::string& name : Children(rig.env(), "/db", "MANIFEST")) {
    CHECK_OK(rig.env()->DeleteFile("/db/" + name));
  }
  CHECK(!Db::TryOpen(rig.options()).ok());
  CHECK_OK(rocksdb::RepairDB("/db", rig.options()));
  rig.Reopen();
  Db(rig.options()).Expect({0, 400});
}

TEST(DestroyLeavesOnlyTheNeighbours, kAny) {
  for (const char* path : {"/db", "/db2"}) Db(rig.options(), path).PutAndFlush({0, 100});
  CHECK_OK(rocksdb::DestroyDB("/db", rig.options()));
  rig.Reopen();
  CHECK(Children(rig.env(), "/") == Words{"db2"});
  Db(rig.options(), "/db2").Expect({0, 100});
}

TEST(OptionsFilesAreWrittenAndLoaded, kAny) {
  CHECK_OK(Db(rig.options())->SetOptions({{"write_buffer_size", "12345678"}}));
  rig.Reopen();
  rocksdb::ConfigOptions config;
  config.env = rig.env();
  rocksdb::DBOptions loaded;
  std::vector<rocksdb::ColumnFamilyDescriptor> families;
  CHECK_OK(rocksdb::LoadLatestOptions(config, "/db", &loaded, &families));
  CHECK_THAT(families.at(0).options.write_buffer_size, ==, 12345678);
  CHECK_OK(rocksdb::CheckOptionsCompatibility(config, "/db", loaded, families));
  CHECK_STATUS(rocksdb::LoadLatestOptions(config, "/none", &loaded, &families), IsNotFound);
}

TEST(TracesAreWrittenAndReplayed, kAny) {
  const auto trace_writer = [&](const std::string& path) {
    std::unique_ptr<rocksdb::TraceWriter> writer;
    CHECK_OK(rocksdb::NewFileTraceWriter(rig.env(), {}, path, &writer));
    return writer;
  };
  Db db(rig.options());
  CHECK_OK(db->StartTrace({}, trace_writer("/queries")));
  CHECK_OK(db->StartIOTrace({}, trace_writer("/io")));
  db.PutAndFlush({0, 50});
  CHECK_OK(db->EndIOTrace());
  CHECK_OK(db->EndTrace());
  db.Close();
  rig.Reopen();
  CHECK(Contains(Contents(rig.env(), "/io"), ".sst"));

  Db copy(rig.options(), "/copy");
  std::unique_ptr<rocksdb::TraceReader> reader;
  CHECK_OK(rocksdb::NewFileTraceReader(rig.env(), {}, "/queries", &reader));
  std::unique_ptr<rocksdb::Replayer> replayer;
  CHECK_OK(copy->NewDefaultReplayer({copy->DefaultColumnFamily()}, std::move(reader), &replayer));
  CHECK_OK(replayer->Prepare());
  CHECK_OK(replayer->Replay(rocksdb::ReplayOptions(1, /*fast_forward=*/1000), nullptr));
  copy.Expect({0, 50});
}

}  // namespace
}  // namespace prefixfs::test
