// Puts a key in a database at the URL it is given, and gets it back after reopening.

#include <prefixfs_rocksdb.h>
#include <rocksdb/db.h>
#include <rocksdb/version.h>

#include <cstdlib>
#include <iostream>

namespace {

void Check(const rocksdb::Status& status) {
  if (status.ok()) return;
  std::cerr << status.ToString() << '\n';
  std::exit(1);
}

std::unique_ptr<rocksdb::DB> Open(rocksdb::Env* env) {
  rocksdb::Options options;
  options.env = env;
  options.create_if_missing = true;
#if ROCKSDB_MAJOR >= 10
  std::unique_ptr<rocksdb::DB> db;
#else
  rocksdb::DB* db = nullptr;
#endif
  Check(rocksdb::DB::Open(options, "db", &db));
  return std::unique_ptr<rocksdb::DB>(std::move(db));
}

}  // namespace

int main(int argc, char** argv) {
  std::unique_ptr<rocksdb::Env> env;
  Check(prefixfs::NewEnv(argc > 1 ? argv[1] : "memory://", &env));
  Check(Open(env.get())->Put({}, "key", "value"));
  std::string value;
  Check(Open(env.get())->Get({}, "key", &value));
  return value == "value" ? 0 : 1;
}
