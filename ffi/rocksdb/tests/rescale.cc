// A cluster with a process and a volume for each instance goes from 4 instances to 2 and then to 3.

#include <list>

#include "harness.h"

namespace prefixfs::test {
namespace {

constexpr const char* kHandover = "handover";

// The arguments of each role are its volume's URL, its index and the size of its generation.
struct Member {
  explicit Member(const Words& arguments)
      : env(OpenEnv(arguments.at(0))),
        fs(*env->GetFileSystem()),
        work{.env = env.get(), .total_keys = 24'000, .memtable_bytes = 4 << 20},
        own{"/db", work.Split("", std::stoi(arguments.at(2))).at(std::stoi(arguments.at(1))).keys} {
  }

  const std::unique_ptr<Env> env;
  FileSystem& fs;
  const workload::Workload work;
  const workload::Instance own;
};

ROLE(FillInstance) {
  Member member(arguments);
  CHECK_OK(Fill(member.work, {member.own}));
  CHECK_OK(CreateSnapshot(member.fs, kHandover));
}

// Its further arguments are the URLs of the generation before.
ROLE(RestoreInstance) {
  Member member(arguments);
  const Words urls(arguments.begin() + 3, arguments.end());
  std::vector<workload::Instance> clones;
  size_t index = 0;
  for (const auto& source : member.work.Split("/from", urls.size())) {
    const std::string& url = urls[index++];
    const KeyRange mine = member.own.keys;
    if (source.keys.end <= mine.begin || mine.end <= source.keys.begin) continue;
    CHECK_OK(Clone(member.fs, url, kHandover, "/db", source.path));
    clones.push_back(source);
  }
  workload::Restored restored;
  CHECK_OK(Restore(member.work, clones, {member.own}, &restored));
  CHECK_OK(Destroy(member.work, clones));
  CHECK_OK(CreateSnapshot(member.fs, kHandover));
  CHECK_OK(Collect(member.fs));
  CHECK_OK(Close(member.fs));
  CHECK_THAT(Metric(member.env.get(), "copy_requests"), ==, 0);
  // The engine's logs and options, which come to less than one table.
  CHECK_THAT(Metric(member.env.get(), "bytes_uploaded"), <, restored.table_bytes / restored.tables);
}

ROLE(VerifyInstance) {
  Member member(arguments);
  CHECK_OK(Verify(member.work, {member.own}));
}

ROLE(EmptyInstance) {
  Member member(arguments);
  CHECK_OK(DeleteSnapshot(member.fs, kHandover));
  CHECK_OK(Destroy(member.work, {member.own}));
  CHECK_OK(Collect(member.fs));
  CHECK(Children(member.env.get(), "/").empty());
}

ROLE(CollectInstance) { CHECK_OK(Collect(Member(arguments).fs)); }

class Generation {
 public:
  Generation(Rig& rig, int size) {
    for (int i = 0; i < size; ++i) {
      names.push_back(std::to_string(i) + "-of-" + std::to_string(size));
      urls.push_back(rig.Url("&gc_delay=0s", names.back()));
    }
  }

  // All instances at once.
  void Play(const std::string& role, const Words& more = {}) {
    std::list<Process> processes;
    for (size_t i = 0; i < urls.size(); ++i) {
      Words arguments = {urls[i], std::to_string(i), std::to_string(urls.size())};
      arguments.insert(arguments.end(), more.begin(), more.end());
      processes.emplace_back(RoleCommand(role, arguments));
    }
    for (Process& process : processes) {
      if (process.Wait() != 0) throw std::runtime_error(role + " failed");
    }
    ++claims;
  }

  Words names, urls;
  size_t claims = 0;  // Each role claims its volume once.
};

size_t CountObjects(Env* bucket, const std::string& dir) {
  return bucket->FileExists(dir).IsNotFound() ? 0 : Children(bucket, dir).size();
}

TEST(RescalingMovesNoTablesAndLeavesNoGarbage, kRescale | kVolume | kProcesses) {
  Generation four(rig, 4), two(rig, 2), three(rig, 3);
  four.Play("FillInstance");
  two.Play("RestoreInstance", four.urls);
  four.Play("EmptyInstance");
  two.Play("VerifyInstance");
  three.Play("RestoreInstance", two.urls);
  two.Play("EmptyInstance");
  four.Play("CollectInstance");
  three.Play("VerifyInstance");

  const auto bucket = OpenEnv(rig.BucketUrl());
  for (const std::string& name : four.names) CHECK(CountObjects(bucket.get(), name + "/data") > 0);
  three.Play("EmptyInstance");
  for (Generation* generation : {&three, &two, &four}) {
    generation->Play("CollectInstance");
    for (const std::string& name : generation->names) {
      CHECK_THAT(CountObjects(bucket.get(), name + "/data"), ==, 0);
      CHECK_THAT(CountObjects(bucket.get(), name + "/pins"), ==, 0);
      CHECK_THAT(CountObjects(bucket.get(), name + "/image"), ==, 1);
      // Besides the claims: the record that the image is of, and the close after it.
      CHECK_THAT(CountObjects(bucket.get(), name + "/log"), <=, generation->claims + 2);
    }
  }
}

}  // namespace
}  // namespace prefixfs::test
