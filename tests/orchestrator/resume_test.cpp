// Stopping an instance in each way, and going on from there.
#include <csignal>
#include <fstream>

#include "tests/orchestrator/cli_fixture.hpp"

namespace rlbits::tests {
namespace {

class Resume : public CliTest {
 protected:
  /// Waits until the fourth run, bf16/1, hangs, and notes who is running it.
  void await_hang() {
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(run_folder("p0-r1-a1-bf16") / "pids"); }));
    std::ifstream(run_folder("p0-r1-a1-bf16") / "pids") >> supervisor >> hung_worker >> its_child;
    ASSERT_GT(its_child, 1);
  }

  std::unique_ptr<orchestrator::Process> start_and_hang(const std::string& act = "hang") {
    script({{"acts", {{"bf16/1", act}}}});
    auto process = start_rlbits({"run", "sweep.toml"});
    await_hang();
    return process;
  }

  void expect_workers_gone() const {
    EXPECT_TRUE(eventually([&] { return is_gone(hung_worker) && is_gone(its_child); }));
  }

  /// Resumes with a sound worker, and expects `order` to run and one completed run for each arm and repeat.
  void expect_resume_runs(const std::string& order) {
    script({{"acts", nullptr}});
    static_cast<void>(take_order());
    const Reply reply = rlbits({"resume"});
    EXPECT_EQ(reply.code, 0) << reply.err;
    EXPECT_THAT(reply.out, HasSubstr("faster"));
    EXPECT_EQ(take_order(), order);
    EXPECT_THAT(column("SELECT arm || repeat FROM runs WHERE status = 'completed' ORDER BY 1"),
                ElementsAre("bf160", "bf161", "bf162", "fp80", "fp81", "fp82"));
    EXPECT_THAT(column("SELECT DISTINCT status FROM runs ORDER BY 1"), ElementsAre("completed", "superseded"));
  }

  void fail_one_run(const std::string& act = "crash") {
    script({{"acts", {{"fp8/1", act}}}});
    ASSERT_EQ(rlbits({"run", "sweep.toml"}).code, 1);
  }

  pid_t supervisor = 0;
  pid_t hung_worker = 0;
  pid_t its_child = 0;
};

TEST_F(Resume, RunsOnlyWhatDidNotCompleteEvenWithoutTheSweepFile) {
  fail_one_run();
  std::filesystem::remove(folder / "sweep.toml");
  expect_resume_runs("fp8/1 ");
  EXPECT_THAT(column("SELECT error FROM runs WHERE status = 'superseded'"), ElementsAre(HasSubstr("signal 11")));
  expect_resume_runs("");
}

TEST_F(Resume, OnAnotherDeviceTheUnfinishedRepeatRunsWhole) {
  fail_one_run();
  script({{"device_id", "card-2"}});
  expect_resume_runs("fp8/1 bf16/1 ");
  EXPECT_THAT(column("SELECT arm || repeat FROM runs WHERE status = 'superseded' ORDER BY 1"),
              ElementsAre("bf161", "fp81"));
  EXPECT_EQ(json_of({"compare"}).at(0).at("pairs"), 3);
}

TEST_F(Resume, WithAnotherBuildTheUnfinishedRepeatRunsWhole) {
  fail_one_run();
  script({{"build", "build-2"}});
  expect_resume_runs("fp8/1 bf16/1 ");
}

TEST_F(Resume, ASweepBegunOnAGpuDoesNotGoOnWithoutOne) {
  fail_one_run();
  script({{"gpu", nullptr}});
  const Reply reply = rlbits({"resume"});
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.err, HasSubstr("no CUDA driver"));
}

TEST_F(Resume, WorksAfterTheWholeFolderHasMoved) {
  fail_one_run();
  std::filesystem::create_directory(folder / "moved");
  std::filesystem::rename(folder / "runs", folder / "moved/runs");
  script({{"acts", nullptr}});
  ASSERT_EQ(rlbits({"collect", "--db", "moved/results.db"}).code, 0);
  EXPECT_EQ(rlbits({"resume", "--db", "moved/results.db"}).code, 0);
  EXPECT_THAT(column("SELECT count(*) FROM runs WHERE status = 'completed'", "moved/results.db"), ElementsAre("6"));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs"));
}

TEST_F(Resume, ARunWithDamagedEventsFailsAndIsRunAgain) {
  fail_one_run("garble");
  script({{"acts", nullptr}});
  static_cast<void>(take_order());
  EXPECT_EQ(rlbits({"resume"}).code, 0);
  EXPECT_EQ(take_order(), "fp8/1 ");
  EXPECT_EQ(json_of({"compare"}).at(0).at("pairs"), 3);
}

TEST_F(Resume, FinishedStepsReachTheDatabaseWhileTheWorkerNeverOpensIt) {
  const auto running = start_and_hang();
  EXPECT_TRUE(eventually([&] {
    return column("SELECT count(*) FROM steps JOIN runs USING (run_id) WHERE status = 'running'") == Words{"1"};
  }));
  EXPECT_THAT(rlbits({"status"}).out, HasSubstr("(active): 3 completed, 1 running, 2 pending"));
  for (const auto& open : std::filesystem::directory_iterator("/proc/" + std::to_string(hung_worker) + "/fd")) {
    EXPECT_THAT(std::filesystem::read_symlink(open).string(), testing::Not(HasSubstr("results.db")));
  }
}

TEST_F(Resume, StoredVerdictsFollowASweepThatIsStillRunning) {
  const auto running = start_and_hang();
  EXPECT_TRUE(eventually([&] { return column("SELECT pairs FROM verdicts") == Words{"1"}; }));
}

TEST_F(Resume, ASecondStartIsRefusedWhileTheFirstIsActive) {
  const auto running = start_and_hang();
  for (const Words& words : {Words{"run", "sweep.toml"}, Words{"resume"}}) {
    const Reply reply = rlbits(words);
    EXPECT_EQ(reply.code, 2);
    EXPECT_THAT(reply.err, testing::ContainsRegex("demo@[0-9-]+ is still active"));
  }
  EXPECT_EQ(rlbits({"run", "sweep.toml", "--set", "name=other", "--set", "repeats=1"}).code, 0);
  EXPECT_THAT(rlbits({"cancel"}).err, HasSubstr("demo@")) << "the active instance, though it isn't the latest";
}

class ResumeAfterSignal : public Resume, public testing::WithParamInterface<int> {};

TEST_P(ResumeAfterSignal, NoWorkerIsLeftAndNothingIsLost) {
  const auto running = start_and_hang();
  ASSERT_FALSE(HasFatalFailure());
  kill(supervisor, GetParam());
  const auto exit = running->wait(std::chrono::minutes(1));
  ASSERT_TRUE(exit);
  EXPECT_TRUE(GetParam() == SIGKILL ? exit->signal == SIGKILL : exit->code == 1) << exit->text();
  expect_workers_gone();
  EXPECT_TRUE(eventually([&] { return rlbits({"status"}).out.find("(stopped): 3 completed") != std::string::npos; }));
  EXPECT_THAT(column("SELECT count(*) FROM runs WHERE status = 'running'"), ElementsAre("0"));
  expect_resume_runs("bf16/1 bf16/2 fp8/2 ");
  EXPECT_THAT(column("SELECT count(*) FROM steps JOIN runs USING (run_id) WHERE status = 'superseded'"),
              ElementsAre("1"));
}

INSTANTIATE_TEST_SUITE_P(Signals, ResumeAfterSignal, testing::Values(SIGINT, SIGTERM, SIGKILL));

TEST_F(Resume, ADetachedSweepIsCancelledEvenWhereItsWorkerIgnoresSigterm) {
  script({{"acts", {{"bf16/1", "hang-stubbornly"}}}});
  const Reply started = rlbits({"run", "sweep.toml", "--detach"});
  ASSERT_EQ(started.code, 0) << started.err;
  ASSERT_THAT(started.out, testing::MatchesRegex("demo@[0-9-]+\n"));
  await_hang();
  EXPECT_EQ(rlbits({"cancel", started.out.substr(0, started.out.size() - 1)}).code, 0);
  expect_workers_gone();
  EXPECT_THAT(rlbits({"status"}).out, HasSubstr("(stopped): 3 completed, 3 cancelled"));
  expect_resume_runs("bf16/1 bf16/2 fp8/2 ");
  EXPECT_THAT(rlbits({"cancel"}).err, HasSubstr("nothing to cancel"));
}

TEST_F(Resume, ADetachedSweepRunsToItsEnd) {
  const std::filesystem::path instance =
      json_of({"run", "sweep.toml", "--detach"}).at(0).at("folder").get<std::string>();
  EXPECT_TRUE(eventually([&] { return read_file(instance / "rlbits.log").find("faster") != std::string::npos; }));
  EXPECT_THAT(rlbits({"status"}).out, HasSubstr("(completed): 6 completed"));
}

}  // namespace
}  // namespace rlbits::tests
