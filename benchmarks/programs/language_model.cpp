// The model of examples/gpt2, at the size of GPT-2 small, with made-up weights.
#include "gpt2/model.hpp"
#include "programs/setting.hpp"

namespace whole {
namespace {

gpt2::Weights make_weights(Setting& s, Index words) {
  const Index d = s.size(768, 16);
  gpt2::Weights weights{s.device, static_cast<std::size_t>(s.size(12, 2)), s.size(12, 2), d, s.size(1024, 16), 1e-5F};
  const auto add_matrix = [&](const std::string& name, Index rows, Index columns) {
    weights.matrices.emplace(name + ".weight", s.buffer(-0.2F, 0.2F, rows, columns));
  };
  const auto add_linear = [&](const std::string& name, Index rows, Index columns) {
    add_matrix(name, rows, columns);
    weights.vectors.emplace(name + ".bias", s.buffer(-1, 1, columns));
  };
  const auto add_norm = [&](const std::string& name) {
    for (const char* part : {".weight", ".bias"}) weights.vectors.emplace(name + part, s.buffer(-1, 1, d));
  };
  add_matrix("wte", words, d);
  add_matrix("wpe", weights.positions, d);
  for (std::size_t layer = 0; layer != weights.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    add_norm(name + "ln_1");
    add_linear(name + "attn.c_attn", d, 3 * d);
    add_linear(name + "attn.c_proj", d, d);
    add_norm(name + "ln_2");
    add_linear(name + "mlp.c_fc", d, 4 * d);
    add_linear(name + "mlp.c_proj", 4 * d, d);
  }
  add_norm("ln_f");
  return weights;
}

/// A prompt fills half of the model's positions.
class Text {
 public:
  explicit Text(Setting& s)
      : words_(s.size(50257, 50)),
        weights_(make_weights(s, words_)),
        reader_(weights_, weights_.positions),
        prompt_(static_cast<std::size_t>(weights_.positions / 2)) {
    std::iota(prompt_.begin(), prompt_.end(), 0);
  }

  gpt2::Logits read_prompt() {
    reader_.keep_first(0);
    added_ = 0;
    return reader_.feed(prompt_);
  }

  /// Each token takes the next position. When there are none left, the text goes back to its prompt.
  gpt2::Logits add_token() {
    if (added_++ % prompt_.size() == 0) reader_.keep_first(std::ssize(prompt_));
    return reader_.feed({1});
  }

  /// The logits of the first token after the prompt.
  std::vector<double> first_token() {
    added_ = 0;
    return values_of(add_token());
  }

  [[nodiscard]] Report explain(const std::vector<int>& tokens, Index start) const {
    std::vector<gpt2::Heads> cache;
    const auto shape = extents(weights_.heads, weights_.positions, weights_.width / weights_.heads);
    while (cache.size() != 2 * weights_.layers) cache.emplace_back(use(launch(weights_.device, fill(shape, 0.F))));
    return weft::explain(weights_.device, gpt2::forward(weights_, use(tokens), start, std::move(cache)));
  }
  [[nodiscard]] Report explain_prompt() const { return explain(prompt_, 0); }
  [[nodiscard]] Report explain_token() const { return explain({1}, std::ssize(prompt_)); }

  /// A token reads each weight and the cache once, in five kernels for each layer.
  [[nodiscard]] Expert token_expert() const {
    return {4 * (parameters() + times(weights_.layers, weights_.positions, weights_.width)),
            times(5, weights_.layers) + 2};
  }

  [[nodiscard]] Expert prompt_expert() const {
    const std::size_t n = prompt_.size();
    return {4 * (parameters() + times(n, words_)), times(7, weights_.layers) + 2,
            in_float(times(2, n, parameters()) + times(2, weights_.layers, n, n, weights_.width))};
  }

 private:
  [[nodiscard]] double parameters() const {
    return (times(12, weights_.layers, weights_.width) + times(words_)) * times(weights_.width);
  }

  Index words_;
  gpt2::Weights weights_;
  gpt2::Reader reader_;
  std::vector<int> prompt_;
  std::size_t added_ = 0;
};

Job gpt2_prompt(Setting& s) {
  const auto text = std::make_shared<Text>(s);
  return {[text] { discard(text->read_prompt()); }, [text] { return values_of(text->read_prompt()); },
          [text] { return text->explain_prompt(); }, text->prompt_expert()};
}

/// If the host reads the likeliest token, as it must to generate a text, the expert has one more kernel and a wait.
template <bool ReadsToken>
Job gpt2_token(Setting& s) {
  const auto text = std::make_shared<Text>(s);
  discard(text->read_prompt());
  Job job{[text] { discard(text->add_token()); }, [text] { return text->first_token(); },
          [text] { return text->explain_token(); }, text->token_expert()};
  if (ReadsToken) {
    job.call = [text] { gpt2::likeliest(text->add_token()); };
    ++job.expert.launches;
    ++job.expert.waits;
  }
  return job;
}

}  // namespace

std::vector<Program> language_model() {
  return {{"gpt2_token", gpt2_token<false>}, {"gpt2_generate", gpt2_token<true>}, {"gpt2_prompt", gpt2_prompt}};
}

}  // namespace whole
