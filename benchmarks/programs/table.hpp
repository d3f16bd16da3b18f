// The model's figures as a table in Markdown, and the recorded one that ends its page.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "programs/cost.hpp"

namespace whole {

std::string format_header();
std::string format_row(const std::string& program, const Figures& figures);

class Table {
 public:
  explicit Table(std::string path);

  /// A sentence for each count that is greater than the recorded one.
  [[nodiscard]] std::vector<std::string> regressions(const std::string& program, const Figures& figures) const;

  void set(const std::string& program, const Figures& figures);
  /// Writes the rows of these programs, in their order, and keeps the text before the table.
  void save(const std::vector<Program>& programs) const;

 private:
  struct Row {
    Figures figures;
    std::string line;
  };

  std::string path_, text_before_;
  std::map<std::string, Row> rows_;
};

}  // namespace whole
