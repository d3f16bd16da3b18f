// Continues a text with GPT-2: the prompt in one pass, and then the likeliest token, one after another.
// Usage: gpt2 FOLDER [PROMPT]. `./dev example gpt2` also takes a model's name on the hub, by default
// distilbert/distilgpt2.
#include "gpt2/files.hpp"
#include "gpt2/model.hpp"
#include "gpt2/tokenizer.hpp"

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: gpt2 FOLDER [PROMPT]");
  std::fprintf(stderr, "loading the model from %s\n", argv[1]);
  const gpt2::Weights weights = gpt2::read_weights(argv[1]);
  const gpt2::Tokenizer tokenizer(argv[1]);
  const std::string prompt = argc > 2 ? argv[2] : "The best way to learn a programming language is";
  std::vector<int> tokens = tokenizer.encode(prompt);
  const std::int64_t added = std::min<std::int64_t>(32, weights.positions - std::ssize(tokens));
  if (tokens.empty() || added < 1)
    throw std::runtime_error(
        fmt::format("the prompt has {} tokens, but needs 1 to {}", tokens.size(), weights.positions - 1));

  gpt2::Reader reader(weights, std::ssize(tokens) + added);
  fmt::print("{}", prompt);
  static_cast<void>(std::fflush(stdout));
  for (std::int64_t count = 0; count != added; ++count) {
    tokens = {gpt2::likeliest(reader.feed(tokens))};
    fmt::print("{}", tokenizer.decode(tokens.front()));
    static_cast<void>(std::fflush(stdout));
  }
  fmt::print("\n");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
