// One step of the benchmark, in a process of its own. It prints its figures as "name value" lines.
//
//   prefixfs_bench_step STEP URL_OR_DIRECTORY COUNT
//
// COUNT is the number of puts for synced-put, and else the number of keys in all databases.

#include <prefixfs_rocksdb.h>
#include <rocksdb/table.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>

#include "workload.h"

#define RETURN_IF_FAILED(call) \
  if (Status failure = (call); !failure.ok()) return failure

namespace {

using namespace prefixfs::workload;
using Clock = std::chrono::steady_clock;

struct Job {
  Workload workload;
  std::string root;

  std::vector<Instance> Sources() const { return workload.Split(root + "/old", 4); }
  std::vector<Instance> Targets() const { return workload.Split(root + "/new", 2); }
};

void Print(const char* name, double value) { printf("%s %.9g\n", name, value); }

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<uint64_t> RandomKeys(KeyRange keys, size_t count) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> numbers(count);
  for (uint64_t& number : numbers) number = keys.begin + random() % (keys.end - keys.begin);
  return numbers;
}

Status RestoreStep(const Job& job) {
  Restored restored;
  RETURN_IF_FAILED(Restore(job.workload, job.Sources(), job.Targets(), &restored));
  Print("table_bytes", restored.table_bytes);
  return Status::OK();
}

Status GetsStep(const Job& job) {
  const Instance source = job.Sources()[0];
  Database db;
  RETURN_IF_FAILED(db.Open(job.workload.DatabaseOptions(), source.path));
  for (int pass = 0; pass < 2; ++pass) {
    for (uint64_t number : RandomKeys(source.keys, 200)) {
      std::string value;
      RETURN_IF_FAILED(db->Get({}, db.Family(Database::kState), Key(number), &value));
      if (value != job.workload.Value(number)) return Status::Corruption("wrong value");
    }
  }
  return db.Close();
}

Status WarmGetStep(const Job& job) {
  const Instance source = job.Sources()[0];
  rocksdb::Options options = job.workload.DatabaseOptions();
  auto table = *options.table_factory->GetOptions<rocksdb::BlockBasedTableOptions>();
  table.block_cache = nullptr;
  table.no_block_cache = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  Database db;
  RETURN_IF_FAILED(db.Open(options, source.path));
  rocksdb::ColumnFamilyHandle* state = db.Family(Database::kState);

  std::vector<std::string> keys;
  for (uint64_t number : RandomKeys(source.keys, 200'000)) keys.push_back(Key(number));
  std::string value;
  for (const std::string& key : keys) RETURN_IF_FAILED(db->Get({}, state, key, &value));
  const auto start = Clock::now();
  for (const std::string& key : keys) RETURN_IF_FAILED(db->Get({}, state, key, &value));
  Print("seconds", SecondsSince(start) / keys.size());
  return db.Close();
}

Status SyncedPutStep(const Job& job) {
  rocksdb::Options options = job.workload.DatabaseOptions();
  options.create_if_missing = options.create_missing_column_families = true;
  // Room for every put, so that they all go to one growing WAL.
  options.write_buffer_size = 64 << 20;
  Database db;
  RETURN_IF_FAILED(db.Open(options, job.root + "/synced"));
  rocksdb::WriteOptions synced;
  synced.sync = true;
  const uint64_t puts = job.workload.total_keys, tenth = std::max<uint64_t>(puts / 10, 1);
  double all = 0, first = 0, last = 0;
  for (uint64_t number = 0; number < puts; ++number) {
    const std::string key = Key(number), value = job.workload.Value(number);
    const auto start = Clock::now();
    RETURN_IF_FAILED(db->Put(synced, db.Family(Database::kState), key, value));
    const double seconds = SecondsSince(start);
    all += seconds;
    if (number < tenth) first += seconds;
    if (number >= puts - tenth) last += seconds;
  }
  Print("seconds", all / puts);
  Print("last_tenth_over_first", last / first);
  return db.Close();
}

Status Run(const std::string& name, const std::string& place, uint64_t count) {
  const std::map<std::string, std::function<Status(const Job&)>> steps = {
      {"fill", [](const Job& job) { return Fill(job.workload, job.Sources()); }},
      {"restore", RestoreStep},
      {"verify", [](const Job& job) { return Verify(job.workload, job.Targets()); }},
      {"scan", [](const Job& job) { return Verify(job.workload, {job.Sources()[0]}); }},
      {"gets", GetsStep},
      {"warm-get", WarmGetStep},
      {"synced-put", SyncedPutStep},
  };
  if (!steps.contains(name)) return Status::InvalidArgument("no such step", name);
  Job job;
  job.workload.total_keys = count;
  if (place.find("://") == std::string::npos) {
    job.root = place;
    return steps.at(name)(job);
  }
  std::unique_ptr<rocksdb::Env> env;
  RETURN_IF_FAILED(prefixfs::NewEnv(place, &env));
  job.workload.env = env.get();
  RETURN_IF_FAILED(steps.at(name)(job));
  return prefixfs::Close(*env->GetFileSystem());
}

}  // namespace

int main(int argc, char** argv) {
  const Status status = argc == 4 ? Run(argv[1], argv[2], strtoull(argv[3], nullptr, 10))
                                  : Status::InvalidArgument("expected STEP URL_OR_DIRECTORY COUNT");
  if (!status.ok()) fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
