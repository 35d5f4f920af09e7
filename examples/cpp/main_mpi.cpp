// Trains the same model data-parallel:  mpirun -n 2 byte_lm_mpi --text book.txt
#include <mpi.h>

#include <exception>
#include <iostream>

#include <stepwatch/mpi.hpp>

#include "train.hpp"

namespace {

byte_lm::Job mpi_job() {
  byte_lm::Job job;
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.world_size);
  job.all_reduce = [](std::span<float> values) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  job.exchange = stepwatch::mpi_exchange(MPI_COMM_WORLD);
  return job;
}

}  // namespace

int main(int argc, char** argv) {
  // stepwatch talks to the other ranks from a thread of its own.
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  try {
    if (const auto settings = byte_lm::parse_settings(argc, argv)) {
      byte_lm::train(*settings, mpi_job());
    }
  } catch (const std::exception& error) {
    std::cerr << "byte_lm_mpi: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}
