#include <iostream>

#include "cachewright/cdc/field_text.hpp"
#include "cachewright/cdc/file_source.hpp"
#include "commands.hpp"
#include "message_formats.hpp"
#include "printable.hpp"

namespace tool {
namespace {

namespace cw = cachewright;
namespace cdc = cw::detail::cdc;

/// Prints keys as the messages spell them, since it has no table definitions.
class KeyPrinter final : public cdc::ChangeSink {
 public:
  KeyPrinter(const cw::FileSource& source, const std::vector<std::string>& key)
      : source_{source}, key_{std::make_shared<cdc::Interest>()} {
    for (const std::string& name : key) key_->names.emplace_back(cw::detail::trimmed(name));
  }

  std::shared_ptr<const cdc::Interest> interest_in(std::string_view /*database*/,
                                                   std::string_view table) override {
    table_ = printable(table);
    return key_;
  }

  std::vector<std::shared_ptr<const cdc::Interest>> interests() override {
    table_ = "?";
    return {key_};
  }

  void on_row(const cdc::Interest& /*table*/, const cdc::RowChange& change) override {
    using Kind = cdc::RowChange::Kind;
    // An update may come without its old row.
    const bool has_before =
        change.kind == Kind::erase ||
        (change.kind == Kind::update && change.before.front().form != cdc::Form::missing);
    const std::string before = has_before ? line_for(change.before) : "";
    const std::string after = change.kind != Kind::erase ? line_for(change.after) : "";
    std::cout << before << (after != before ? after : "");
  }

  void on_statement(std::string_view sql, std::string_view /*default_database*/) override {
    std::cerr << source_.where() << ": a statement, with no keys: " << printable(sql.substr(0, 200))
              << '\n';
  }

  void on_doubt(const cdc::Interest* /*table*/, const std::string& cause) override {
    has_failed = true;
    std::cerr << "cachewright: " << cause << '\n';
  }

  void on_no_change() override {}
  void on_time(std::int64_t /*milliseconds*/) override {}

  bool has_failed = false;

 private:
  static std::optional<std::string> shown(const cdc::Field& field) {
    if (field.form == cdc::Form::missing || field.form == cdc::Form::opaque) return std::nullopt;
    if (field.form == cdc::Form::null) return "\\N";
    if (field.form == cdc::Form::base64_integer) {
      return cdc::integer_from_base64(field.bytes).value_or(printable(field.bytes));
    }
    const auto bytes =
        field.form == cdc::Form::base64_bytes ? cdc::from_base64(field.bytes) : std::nullopt;
    return printable(bytes ? *bytes : field.bytes);
  }

  std::string line_for(cdc::Image image) {
    std::string line = table_;
    for (std::size_t at = 0; at < image.size(); ++at) {
      const std::optional<std::string> text = shown(image[at]);
      if (!text) {
        on_doubt(nullptr, source_.where() + ": a row of " + table_ + " has no usable column " +
                              printable(key_->names[at]));
        return "";
      }
      line.append("\t").append(*text);
    }
    return line + '\n';
  }

  const cw::FileSource& source_;
  std::shared_ptr<cdc::Interest> key_;
  std::string table_;
};

struct DecodeArguments {
  std::string format;
  std::vector<std::string> key;
  std::string path;
};

void decode(const DecodeArguments& arguments) {
  cw::FileSource source{arguments.path, message_formats.at(arguments.format)};
  KeyPrinter printer{source, arguments.key};
  while (source.poll(printer, std::chrono::seconds{1}) != cw::FileSource::Flow::ended) {
    if (!std::cout.flush()) break;
  }
  if (printer.has_failed) throw CLI::RuntimeError{1};
}

}  // namespace

void add_decode_command(CLI::App& app) {
  const auto arguments = std::make_shared<DecodeArguments>();
  CLI::App* command =
      app.add_subcommand("decode", "Prints the table and key of each row that CDC messages change");
  command->add_option("--format", arguments->format)
      ->required()
      ->transform(CLI::IsMember(message_formats, CLI::ignore_case));
  command->add_option("--key", arguments->key, "The key's columns, separated by commas")
      ->required()
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_option("file", arguments->path, "The messages, or - for standard input")->required();
  command->callback([arguments] { decode(*arguments); });
}

}  // namespace tool
