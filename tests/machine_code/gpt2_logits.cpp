// Continues a prompt with GPT-2 on the default device, as examples/gpt2.cpp does, and saves what gpt2_compare.py holds
// against NumPy. Usage: gpt2_logits MODEL_FOLDER OUTPUT_FOLDER PROMPT COUNT
#include "gpt2/files.hpp"
#include "gpt2/model.hpp"
#include "gpt2/tokenizer.hpp"

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: gpt2_logits MODEL_FOLDER OUTPUT_FOLDER PROMPT COUNT");
  const gpt2::Weights weights = gpt2::read_weights(argv[1]);
  const gpt2::Tokenizer tokenizer(argv[1]);
  const std::filesystem::path output = argv[2];
  const int count = std::stoi(argv[4]);
  std::vector<int> text = tokenizer.encode(argv[3]), next = text;
  std::vector<float> all_logits;

  gpt2::Reader reader(weights, std::ssize(text) + count);
  fmt::print("{}: {}", weights.device.info().model, argv[3]);
  for (int k = 0; k <= count; ++k) {
    gpt2::Logits logits = reader.feed(next);
    next = {gpt2::likeliest(logits)};
    std::ranges::copy(weft::download(weft::synchronize(std::move(logits))), std::back_inserter(all_logits));
    text.push_back(next.front());
    fmt::print("{}", tokenizer.decode(next.front()));
  }
  fmt::print("\n");
  weft::save_npy(output / "tokens.npy", weft::run(weft::use(text)));
  weft::save_npy(output / "logits.npy", weft::run(weft::use(all_logits)));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
