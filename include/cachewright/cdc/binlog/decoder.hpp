#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "cachewright/cdc/binlog/position.hpp"
#include "cachewright/cdc/binlog/table_map.hpp"
#include "cachewright/cdc/sql/statement.hpp"

namespace cachewright::detail::cdc {

inline constexpr std::size_t event_header_size = 19;

/// Turns the events of one connection into changes, and moves a position past each whole
/// transaction. It does no I/O, and reports whatever it cannot read to `on_doubt`.
class BinlogDecoder {
 public:
  /// `has_checksums` holds until an event says otherwise.
  BinlogDecoder(Position& position, bool has_checksums) noexcept
      : position_{position}, has_checksums_{has_checksums} {}

  /// `events` is whole events, one after another.
  void decode(std::string_view events, ChangeSink& sink) {
    for (Cursor in{events}; !in.rest().empty();) {
      std::uint64_t type = 0;
      std::optional<Cursor> body;
      table_.reset();
      try {
        Cursor header{in.take(event_header_size)};
        const std::uint64_t seconds = header.number(4);
        type = header.number(1);
        server_ = header.number(4);
        body.emplace(in.take(header.number(4) - event_header_size));
        next_offset_ = header.number(4);
        if (type != format_description && has_checksums_) {
          body.emplace(body->take(body->rest().size() - 4));
        }
        if (read(type, *body, sink, (header.number(2) & ignorable_flag) != 0)) {
          sink.on_time(static_cast<std::int64_t>(seconds) * 1000);
        }
      } catch (const InvalidArgument& error) {
        is_unrelated_ = false;
        sink.on_doubt(table_.get(), "binlog event of type " + std::to_string(type) +
                                        ", ending at " + position_.file + ':' +
                                        std::to_string(next_offset_) + ": " + error.what());
        if (!body) return;
      }
    }
  }

 private:
  using Kind = RowChange::Kind;
  static constexpr std::uint64_t format_description = 15;
  static constexpr std::uint64_t ignorable_flag = 0x80;

  struct Table {
    std::shared_ptr<const Interest> interest;
    std::optional<TableMap> map{};
  };

  /// Returns whether the event's time is that of a change.
  bool read(std::uint64_t type, Cursor in, ChangeSink& sink, bool is_ignorable) {
    switch (type) {
      case 2:
      case 18:  // LOAD DATA
        read_query(type, in, sink);
        return true;
      case 4:  // Rotate
        position_.offset = in.number(8);
        position_.file = in.rest();
        return false;
      case format_description:
        in.take(in.rest().size() - 5);
        has_checksums_ = in.number(1) == 1;
        return false;
      case 16:  // Xid
      case 38:  // XA prepare
        end_transaction();
        return true;
      case 19:
        read_table_map(in, sink);
        return false;
      case 23:  // Rows, in version 1 and 2
      case 24:
      case 25:
      case 30:
      case 31:
      case 32:
      case 39:  // An update with partial JSON
        read_rows(type, in, sink);
        return true;
      case 33:
      case 34:
      case 42:
      case 162:
        begin_transaction(type, in);
        return false;
      case 40:
        end_transaction();
        throw InvalidArgument{
            "the transaction is compressed; turn binlog_transaction_compression off"};
      case 166:  // MariaDB's compressed rows
      case 167:
      case 168:
      case 169:
      case 170:
      case 171:
        require(!find_table(in).interest, "the rows are compressed; turn log_bin_compress off");
        return true;
      default:
        require(is_ignorable || changes_nothing(type), "it is not a row event");
        return false;
    }
  }

  /// Heartbeats, bookkeeping, and the context of a statement whose own event follows.
  static bool changes_nothing(std::uint64_t type) noexcept {
    constexpr std::array<std::uint64_t, 18> types{3,  5,  9,  11, 13, 14,  17,  27,  28,
                                                  29, 35, 36, 37, 41, 160, 161, 163, 164};
    return std::ranges::find(types, type) != types.end();
  }

  void begin_transaction(std::uint64_t type, Cursor in) {
    note_gtid();  // That of a transaction whose end could not be read.
    is_in_transaction_ = false;
    is_unrelated_ = true;
    const bool keeps_set = position_.kind == Position::Kind::mysql_gtid;
    if (type == 33 && keeps_set) {
      in.take(1);
      origin_.first = in.take(16);
      origin_.second.clear();
      number_ = in.number(8);
    } else if (type == 42 && keeps_set) {
      read_tagged_gtid(in);
    } else if (type == 162) {
      const std::uint64_t number = in.number(8);
      domain_ = {in.number(4), server_};
      is_in_transaction_ = (in.number(1) & 1) == 0;
      if (!keeps_set) number_ = number;
    }
  }

  /// A version, a size and a field id, and then each field after its id.
  void read_tagged_gtid(Cursor in) {
    for (int skipped = 0; skipped < 6; ++skipped) in.varying();
    origin_.first.clear();
    while (origin_.first.size() < 16) origin_.first += static_cast<char>(in.varying());
    require(in.varying() == 2, "the GTID has no number");
    const std::uint64_t number = in.varying() / 2;
    require(in.varying() == 3, "the GTID has no tag");
    origin_.second = in.take(in.varying());
    require(GtidSet::is_tag(origin_.second), "the GTID's tag is malformed");
    number_ = number;
  }

  void note_gtid() {
    if (!number_) return;
    if (position_.kind == Position::Kind::mysql_gtid) position_.gtids.add(origin_, *number_);
    if (position_.kind == Position::Kind::mariadb_gtid) {
      position_.domains[domain_.first] = {domain_.second, *number_};
    }
    number_.reset();
  }

  void end_transaction() {
    note_gtid();
    if (next_offset_ != 0) position_.offset = next_offset_;
    is_in_transaction_ = false;
    tables_.clear();
  }

  void read_query(std::uint64_t type, Cursor in, ChangeSink& sink) {
    in.take(8);
    const std::uint64_t database_size = in.number(1);
    in.take(2);
    in.take(in.number(2) + (type == 18 ? 13 : 0));
    const std::string_view default_database = in.take(database_size);
    in.take(1);
    const Statement statement{in.rest()};
    const Statement::Kind kind =
        is_unrelated_xa(statement) ? Statement::Kind::no_change : statement.kind();
    if (kind == Statement::Kind::begin) is_in_transaction_ = true;
    if (kind == Statement::Kind::change) {
      is_unrelated_ = false;
      sink.on_statement(in.rest(), default_database);
    }
    if (kind == Statement::Kind::end || !is_in_transaction_) end_transaction();
  }

  /// Whether it commits an XA transaction whose rows were seen, and did not matter.
  bool is_unrelated_xa(const Statement& statement) {
    if (auto id = statement.xa_id("end"); id && is_unrelated_) {
      if (unrelated_xa_.size() >= 10'000) unrelated_xa_.clear();
      unrelated_xa_.insert(std::move(*id));
    }
    if (const auto id = statement.xa_id("rollback")) unrelated_xa_.erase(*id);
    const auto id = statement.xa_id("commit");
    return id && unrelated_xa_.erase(*id) > 0;
  }

  void read_table_map(Cursor in, ChangeSink& sink) {
    const std::uint64_t id = in.number(6);
    in.take(2);
    const std::string_view database = in.take(in.number(1));
    in.take(1);
    const std::string_view name = in.take(in.number(1));
    in.take(1);
    table_ = sink.interest_in(database, name);
    is_unrelated_ = is_unrelated_ && !table_;
    tables_[id] = table_ ? Table{table_, TableMap{in, *table_}} : Table{};
  }

  const Table& find_table(Cursor& in) {
    const auto found = tables_.find(in.number(6));
    require(found != tables_.end(), "its table is unknown");
    table_ = found->second.interest;
    return found->second;
  }

  void read_rows(std::uint64_t type, Cursor in, ChangeSink& sink) {
    if (Cursor{in}.number(6) == 0xffffff) return;  // Only marks the end of a statement.
    const Table& table = find_table(in);
    if (!table.interest) return;
    require(table.map.has_value(), "its table's layout is unknown");
    in.take(2);
    if (type >= 30) in.take(in.number(2) - 2);
    const Kind kind = type == 23 || type == 30   ? Kind::insert
                      : type == 25 || type == 32 ? Kind::erase
                                                 : Kind::update;
    const std::uint64_t width = in.packed();
    const auto first = table.map->read_selection(in, width);
    const auto second = kind == Kind::update ? table.map->read_selection(in, width) : first;
    // An insert of nothing but defaults has an empty image.
    require(first.count > 0, "the row's image is empty");
    while (!in.rest().empty()) {
      before_.assign(table.interest->names.size(), {});
      table.map->read_image(in, first, before_);
      after_ = before_;
      if (type == 39) table.map->skip_value_options(in);
      if (kind == Kind::update) table.map->read_image(in, second, after_);
      sink.on_row(*table.interest, {kind, before_, after_});
    }
  }

  Position& position_;
  bool has_checksums_;
  bool is_in_transaction_ = false;
  bool is_unrelated_ = false;  // Nothing in this transaction has mattered so far.
  std::set<std::string> unrelated_xa_;
  std::unordered_map<std::uint64_t, Table> tables_;

  // The GTID of the transaction under way.
  std::optional<std::uint64_t> number_;
  GtidSet::Origin origin_;
  std::pair<std::uint64_t, std::uint64_t> domain_;

  // Of the event being read.
  std::uint64_t server_ = 0;
  std::uint64_t next_offset_ = 0;
  std::shared_ptr<const Interest> table_;
  std::vector<Field> before_;
  std::vector<Field> after_;
};

}  // namespace cachewright::detail::cdc
