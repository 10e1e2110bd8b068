#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "orchestrator/error.hpp"
#include "orchestrator/output/table.hpp"
#include "orchestrator/output/text.hpp"
#include "orchestrator/system/process.hpp"

namespace rlbits::orchestrator {
namespace {

Table sample_table() {
  return {{"name", "count", "size"},
          {{"é|x", int64_t{7}, Figure{int64_t{2048}, "2.0 KiB"}}, {"long name", Cell(), 0.5}}};
}

TEST(Table, AlignsTextLeftAndNumbersRight) {
  EXPECT_EQ(render(sample_table(), OutputFormat::Table),
            "name       count     size\n"
            "é|x            7  2.0 KiB\n"
            "long name             0.5\n");
}

TEST(Table, GivesProgramsBareNumbersAndNulls) {
  EXPECT_EQ(
      nlohmann::json::parse(render(sample_table(), OutputFormat::Json)),
      nlohmann::json::parse(R"([{"name":"é|x","count":7,"size":2048},{"name":"long name","count":null,"size":0.5}])"));
  EXPECT_EQ(render(sample_table(), OutputFormat::Csv), "name,count,size\né|x,7,2048\nlong name,,0.5\n");
}

TEST(Table, KeepsTextAsTextInEveryFormat) {
  const Table table{{"a"}, {{"=1+2"}, {" @sum"}, {"say \"hi\",\nthen"}, {-1.5}, {"<b>|\033[2J"}}};
  EXPECT_EQ(render(table, OutputFormat::Csv), "a\n'=1+2\n' @sum\n\"say \"\"hi\"\",\nthen\"\n-1.5\n<b>|\033[2J\n");
  EXPECT_THAT(render(table, OutputFormat::Markdown), testing::HasSubstr("| \\<b\\>\\| \\[2J |\n"));
  EXPECT_THAT(render(table, OutputFormat::Table), testing::Not(testing::HasSubstr("\033")));
}

TEST(Table, JsonSurvivesRepeatedNamesBadBytesAndInfinity) {
  const Table table{{"x", "x", "x"}, {{int64_t{1}, "\xff", HUGE_VAL}}};
  EXPECT_EQ(nlohmann::json::parse(render(table, OutputFormat::Json)),
            nlohmann::json::parse(R"([{"x":1,"x:2":"\ufffd","x:3":null}])"));
}

TEST(Table, FormatNamesIgnoreCaseAndOfferTheNearest) {
  EXPECT_EQ(parse_output_format("Markdown"), OutputFormat::Markdown);
  EXPECT_THAT([] { parse_output_format("jsn"); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("\"json\"")));
}

TEST(Text, WritesFigures) {
  EXPECT_EQ(format_seconds(0.99996), "1.00 s");
  EXPECT_EQ(format_seconds(0.04561), "45.6 ms");
  EXPECT_EQ(duration_text(185), "3 min 05 s");
  EXPECT_EQ(duration_text(7830), "2 h 10 min");
  EXPECT_EQ(bytes_text(int64_t{3} << 29), "1.5 GiB");
}

TEST(Text, WrappingKeepsEveryWordWithinTheWidth) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::string text = "w";
    for (auto words = random() % 60; words > 0; --words) text += ' ' + std::string(1 + random() % 20, 'w');
    std::istringstream lines(wrapped("ab: ", text, 40));
    std::string joined;
    for (std::string line; std::getline(lines, line);) {
      EXPECT_LE(line.size(), 40U);
      joined += ' ' + line.substr(4);
    }
    EXPECT_EQ(joined, ' ' + text);
  }
}

TEST(Text, AShellReadsAQuotedWordBack) {
  for (const std::string word : {"plain@1", "", "two words", "it's", "$(echo no)", "a\nb"}) {
    EXPECT_EQ(capture({"/bin/sh", "-c", "printf %s " + shell_word(word)}, std::chrono::minutes(1)).out, word);
  }
}

}  // namespace
}  // namespace rlbits::orchestrator
