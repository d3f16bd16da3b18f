// What the engine asks of a back end that spreads arrays over other devices, beyond running programs.
#pragma once

#include <exception>
#include <memory>

#include "weft/core/device_info.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/core/options.hpp"
#include "weft/core/report.hpp"
#include "weft/runtime/device_array.hpp"

namespace weft::inline WEFT_ABI::detail {

class Trace;
struct Place;

class Distributor {
 public:
  using Array = std::shared_ptr<const DeviceArray>;

  /// Each field of the whole array, on the host of every rank.
  virtual HostFields download(const DeviceArray& array) = 0;
  /// Joins what `upload` puts on each rank's own device into one array.
  virtual Array upload_shard(const Place& place, FunctionRef<Array(const Place&)> upload) = 0;
  virtual Array allocate(const Place& place, const Fields& fields, const ArrayExtents& extents) = 0;
  /// The rows that this process holds.
  [[nodiscard]] virtual Array own_shard(const Array& array) const = 0;

  virtual Report explain(const Trace& trace, const Options& options) = 0;
  /// It takes in all the devices of this process.
  [[nodiscard]] virtual DeviceStatistics statistics() const = 0;

  /// For an error that a launch meets before it runs. The other ranks get it too, and it gives the one that all throw.
  virtual std::exception_ptr share_error(std::exception_ptr error) = 0;

  SmallVector<std::shared_ptr<DeviceState>> devices;  // of this process, each once

 protected:
  ~Distributor() = default;
};

}  // namespace weft::inline WEFT_ABI::detail
