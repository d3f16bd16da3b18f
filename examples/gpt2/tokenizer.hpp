// GPT-2's byte-pair encoding, from a model's vocab.json. Every character past ASCII is taken for a letter.
#pragma once

#include <regex>

#include "files.hpp"

namespace gpt2 {

class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder) {
    // The files spell a byte that is not printable as one of the characters from U+0100 on.
    std::string bytes;
    for (int byte = 0; byte != 256; ++byte) {
      if (byte <= ' ' || (byte >= 127 && byte <= 160) || byte == 173) bytes += static_cast<char>(byte);
    }
    const auto plain = [&bytes](const std::string& spelled) {
      std::string text;
      for (std::size_t at = 0; at != spelled.size(); ++at) {
        const bool is_long = (spelled[at] & 0x80) != 0;
        const int code = is_long ? (spelled[at] & 0x1f) << 6 | (spelled.at(at + 1) & 0x3f) : spelled[at];
        text += code < 256 ? static_cast<char>(code) : bytes.at(static_cast<std::size_t>(code - 256));
        at += is_long ? 1 : 0;
      }
      return text;
    };
    const nlohmann::json vocabulary = nlohmann::json::parse(open_file(folder / "vocab.json"));
    for (const auto& item : vocabulary.items()) {
      numbers_[plain(item.key())] = item.value();
      texts_[item.value()] = plain(item.key());
    }
    std::ifstream merges = open_file(folder / "merges.txt");
    std::string left;
    std::string right;
    while (merges >> left >> right) ranks_.emplace(std::pair(plain(left), plain(right)), ranks_.size());
  }

  [[nodiscard]] std::vector<int> encode(const std::string& text) const {
    static const std::regex words(
        "'s|'t|'re|'ve|'m|'ll|'d| ?[^\\x00-@[-`{-\\x7f]+| ?[0-9]+| ?[!-/:-@[-`{-~]+|\\s+(?!\\S)|[\\s\\S]");
    std::vector<int> tokens;
    for (std::sregex_iterator word(text.begin(), text.end(), words), end; word != end; ++word) {
      for (const std::string& piece : merged(word->str())) tokens.push_back(numbers_.at(piece));
    }
    return tokens;
  }

  [[nodiscard]] const std::string& decode(int token) const { return texts_.at(token); }

 private:
  [[nodiscard]] std::vector<std::string> merged(const std::string& word) const {
    std::vector<std::string> pieces;
    for (const char byte : word) pieces.emplace_back(1, byte);
    for (;;) {
      std::size_t best = 0;
      std::size_t best_rank = ranks_.size();
      for (std::size_t k = 1; k < pieces.size(); ++k) {
        const auto found = ranks_.find({pieces[k - 1], pieces[k]});
        if (found != ranks_.end() && found->second < best_rank) std::tie(best, best_rank) = std::pair(k, found->second);
      }
      if (best == 0) return pieces;
      pieces[best - 1] += pieces[best];
      pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(best));
    }
  }

  std::map<std::string, int> numbers_;
  std::map<int, std::string> texts_;
  std::map<std::pair<std::string, std::string>, std::size_t> ranks_;
};

}  // namespace gpt2
