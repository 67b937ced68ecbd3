#pragma once

// The shop's data access, which knows nothing of caches.

#include <sqlite3.h>

#include <cachewright/mysql.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

struct Product {
  std::int64_t id = 0;
  std::string name;
  std::int64_t cents = 0;
  std::int64_t reviews = 0;
  bool operator==(const Product&) const = default;
};
CACHEWRIGHT_FIELDS(Product, id, name, cents, reviews)

class ProductRepository {
 public:
  static constexpr std::int64_t size = 5000;

  virtual ~ProductRepository() = default;

  virtual std::optional<Product> find(std::int64_t id) = 0;
  virtual void set_price(std::int64_t id, std::int64_t cents) = 0;

 protected:
  /// Both databases take the same SQL.
  static std::vector<std::string> setup() {
    std::string products;
    std::string reviews;
    for (std::int64_t id = 0; id < size; ++id) {
      const std::string number = std::to_string(id);
      products.append(id == 0 ? "(" : ", (")
          .append(number)
          .append(", 'Product ")
          .append(number)
          .append("', 999)");
      for (int stars = 1; stars <= 5; ++stars) {
        reviews.append(reviews.empty() ? "(" : ", (")
            .append(number)
            .append(", ")
            .append(std::to_string(stars)) += ')';
      }
    }
    return {"CREATE TABLE products (id BIGINT PRIMARY KEY, name TEXT, cents BIGINT)",
            "CREATE TABLE reviews (product BIGINT, stars INT, PRIMARY KEY (product, stars))",
            "INSERT INTO products VALUES " + products, "INSERT INTO reviews VALUES " + reviews};
  }

  static constexpr const char* find_sql =
      "SELECT id, name, cents, (SELECT COUNT(*) FROM reviews WHERE product = id) AS reviews"
      " FROM products WHERE id = ?";
};

class SqliteProducts final : public ProductRepository {
 public:
  SqliteProducts() {
    sqlite3* handle = nullptr;
    sqlite3_open("", &handle);  // A temporary file.
    database_.reset(handle);
    for (const std::string& sql : setup()) step(prepare(sql).get());
    find_ = prepare(find_sql);
    set_price_ = prepare("UPDATE products SET cents = ? WHERE id = ?");
  }

  std::optional<Product> find(std::int64_t id) override {
    sqlite3_stmt* row = find_.get();
    sqlite3_bind_int64(row, 1, id);
    std::optional<Product> product;
    if (step(row)) {
      product = {id, reinterpret_cast<const char*>(sqlite3_column_text(row, 1)),
                 sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3)};
    }
    sqlite3_reset(row);
    return product;
  }

  void set_price(std::int64_t id, std::int64_t cents) override {
    sqlite3_bind_int64(set_price_.get(), 1, cents);
    sqlite3_bind_int64(set_price_.get(), 2, id);
    step(set_price_.get());
    sqlite3_reset(set_price_.get());
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  Statement prepare(const std::string& sql) {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr);
    return {statement, sqlite3_finalize};
  }

  bool step(sqlite3_stmt* statement) {
    const int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
      throw std::runtime_error{sqlite3_errmsg(database_.get())};
    return result == SQLITE_ROW;
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  Statement find_{nullptr, sqlite3_finalize};
  Statement set_price_{nullptr, sqlite3_finalize};
};

class MySqlProducts final : public ProductRepository {
 public:
  explicit MySqlProducts(const std::string& url) : database_{url} {
    for (const std::string& sql : setup()) database_.execute(sql);
  }

  std::optional<Product> find(std::int64_t id) override {
    std::vector<Product> rows = database_.query<Product>(find_sql, id);
    if (rows.empty()) return std::nullopt;
    return std::move(rows.front());
  }

  void set_price(std::int64_t id, std::int64_t cents) override {
    database_.execute("UPDATE products SET cents = ? WHERE id = ?", cents, id);
  }

 private:
  cachewright::MySql database_;
};
