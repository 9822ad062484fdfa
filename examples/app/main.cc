// Prints how alike two sentences are, from 0 to 1, by the model in the program's own folder.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

using Vocabulary = std::unordered_map<std::string, int64_t>;

// WordPiece, for plain English: each word becomes the longest pieces that the vocabulary has.
static std::vector<int64_t> Tokens(std::string text, const Vocabulary &vocabulary) {
  for (char &c : text) c = std::isalnum(static_cast<unsigned char>(c)) ? std::tolower(c) : ' ';
  std::vector<int64_t> tokens{vocabulary.at("[CLS]")};
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    for (size_t start = 0, end = word.size(); start < end;) {
      auto found = vocabulary.find((start ? "##" : "") + word.substr(start, end - start));
      if (found == vocabulary.end()) {
        --end;
        continue;
      }
      tokens.push_back(found->second);
      start = end;
      end = word.size();
    }
  }
  tokens.push_back(vocabulary.at("[SEP]"));
  return tokens;
}

// The sum of the tokens' states.
static std::vector<float> Embed(Ort::Session &session, std::vector<int64_t> tokens) {
  std::vector<int64_t> ones(tokens.size(), 1), zeros(tokens.size(), 0);
  const int64_t shape[] = {1, static_cast<int64_t>(tokens.size())};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> inputs;
  for (auto *values : {&tokens, &ones, &zeros})
    inputs.push_back(Ort::Value::CreateTensor(memory, values->data(), values->size(), shape, 2));
  const char *names[] = {"input_ids", "attention_mask", "token_type_ids"}, *output = "last_hidden_state";
  auto states = session.Run(Ort::RunOptions{}, names, inputs.data(), 3, &output, 1);
  std::vector<float> sum(states[0].GetTensorTypeAndShapeInfo().GetShape()[2]);
  const float *state = states[0].GetTensorData<float>();
  for (size_t i = 0; i < tokens.size() * sum.size(); i++) sum[i % sum.size()] += state[i];
  return sum;
}

int main(int count, char **arguments) try {
  if (count != 3) return std::puts("usage: similar SENTENCE SENTENCE"), 2;
  const auto folder = std::filesystem::path(arguments[0]).parent_path();
  Vocabulary vocabulary;
  std::ifstream lines(folder / "vocab.txt");
  for (std::string piece; std::getline(lines, piece);) vocabulary.emplace(piece, vocabulary.size());

  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  Ort::Session session(env, (folder / "model.onnx").c_str(), Ort::SessionOptions{});
  const auto a = Embed(session, Tokens(arguments[1], vocabulary)), b = Embed(session, Tokens(arguments[2], vocabulary));
  auto dot = [](const auto &x, const auto &y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); };
  std::printf("%.2f\n", dot(a, b) / std::sqrt(dot(a, a) * dot(b, b)));
} catch (const std::exception &error) {
  return std::puts(error.what()), 1;
}
