#pragma once

#include <toml++/toml.h>

#include <cstdlib>
#include <filesystem>

#include <map>

#include <stdexcept>

#include "cachewright/codec/text.hpp"
#include "cachewright/core/error.hpp"
#include "text_file.hpp"

namespace tool {

/// One table of a TOML file. Every complaint names the file and the line, and quotes no value.
class Settings {
 public:
  static toml::table read(const std::string& path) {
    try {
      return toml::parse(read_text(path), path);
    } catch (const toml::parse_error& error) {
      const std::string_view cause = error.description();
      throw std::runtime_error{path + ':' + std::to_string(error.source().begin.line) + ": " +
                               std::string{cause.substr(0, cause.find(", saw"))}};
    }
  }

  Settings(const toml::table& table, std::string path) : table_{table}, path_{std::move(path)} {}

  /// Catches misspelt settings.
  void allow(std::initializer_list<std::string_view> names) const {
    std::string list;
    for (const std::string_view name : names) list.append(list.empty() ? "" : ", ").append(name);
    for (const auto& [name, value] : table_) {
      if (std::ranges::find(names, name.str()) != names.end()) continue;
      refuse(name, "there is no setting " + std::string{name.str()} + " here; there are " + list);
    }
  }

  /// `${NAME}` stands for an environment variable.
  [[nodiscard]] std::string text(const std::string& name,
                                 const std::optional<std::string>& fallback = {}) const {
    return fallback && !table_.contains(name) ? *fallback : expand(name, needed(name));
  }

  /// A list, or one text. Empty if it is not set.
  [[nodiscard]] std::vector<std::string> texts(const std::string& name) const {
    if (!table_.contains(name)) return {};
    const toml::array* list = needed(name).as_array();
    if (list == nullptr) return {text(name)};
    std::vector<std::string> all;
    for (const toml::node& each : *list) all.push_back(expand(name, each));
    return all;
  }

  /// Relative to the file. Empty if it is optional and not set.
  [[nodiscard]] std::filesystem::path path(const std::string& name,
                                           bool is_optional = false) const {
    if (is_optional && !table_.contains(name)) return {};
    const std::string given = text(name);
    return given == "-" ? "-" : std::filesystem::path{path_}.parent_path() / given;
  }

  [[nodiscard]] std::int64_t number(const std::string& name) const {
    if (!table_.contains(name)) return 0;
    if (!needed(name).is_integer()) refuse(name, name + " must be a whole number");
    return needed(name).value_or(std::int64_t{0});
  }

  /// Empty if it is not set. Dotted names are kept whole.
  [[nodiscard]] std::map<std::string, std::string> dictionary(const std::string& name) const {
    std::map<std::string, std::string> all;
    if (table_.contains(name)) section(name).flatten("", all);
    return all;
  }

  [[nodiscard]] Settings section(const std::string& name) const {
    if (!needed(name).is_table()) refuse(name, "write " + name + " as a section, [" + name + ']');
    return {*needed(name).as_table(), path_};
  }

  [[nodiscard]] std::vector<Settings> sections(const std::string& name) const {
    if (!needed(name).is_array_of_tables()) refuse(name, "write each as [[" + name + "]]");
    std::vector<Settings> all;
    for (const toml::node& each : *needed(name).as_array())
      all.emplace_back(*each.as_table(), path_);
    return all;
  }

  /// Returns what `step` does, and blames its failure on a setting, or else on this table.
  template <class Step>
  auto blaming(std::string_view name, Step step) const {
    try {
      return step();
    } catch (const cachewright::Error& error) {
      refuse(name, error.what());
    }
  }

  [[noreturn]] void refuse(std::string_view name, const std::string& cause) const {
    const toml::node* node = table_.get(name);
    const auto line = (node != nullptr ? node->source() : table_.source()).begin.line;
    throw std::runtime_error{path_ + ':' + std::to_string(std::max(line, 1U)) + ": " + cause};
  }

 private:
  [[nodiscard]] const toml::node& needed(const std::string& name) const {
    if (!table_.contains(name)) refuse(name, name + " is missing");
    return *table_.get(name);
  }

  void flatten(const std::string& prefix, std::map<std::string, std::string>& all) const {
    for (const auto& [key, value] : table_) {
      const std::string name{key.str()};
      if (value.is_table()) {
        section(name).flatten(prefix + name + '.', all);
      } else {
        all[prefix + name] = text(name);
      }
    }
  }

  [[nodiscard]] std::string expand(const std::string& name, const toml::node& value) const {
    if (!value.is_string()) refuse(name, name + " must be text, in quotes");
    std::string_view rest = value.as_string()->get();
    std::string out;
    for (std::size_t at = 0; (at = rest.find("${")) != std::string_view::npos;) {
      out += rest.substr(0, at);
      rest.remove_prefix(at + 2);
      if (!rest.contains('}')) refuse(name, "a ${ is not closed");
      const std::string variable{cachewright::detail::take_until(rest, '}')};
      const char* content = std::getenv(variable.c_str());
      if (content == nullptr) refuse(name, "the environment has no " + variable);
      const bool is_credential = out.contains("://") && rest.contains('@');
      out += is_credential ? for_url(content) : content;
    }
    return out.append(rest);
  }

  static std::string for_url(std::string_view secret) {
    std::string out;
    for (const char each : secret) {
      out += each == '%' ? "%25" : each == '/' ? "%2F" : each == '?' ? "%3F" : std::string{each};
    }
    return out;
  }

  const toml::table& table_;
  std::string path_;
};

}  // namespace tool
