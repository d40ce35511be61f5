! The twin of mpi_ring.c. Define HEADER, MODULE or F08 to choose a binding.
program ring
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Datatype) :: strided
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  type(MPI_Comm) :: half
#else
#if defined(MODULE)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: strided, request, status(MPI_STATUS_SIZE), half
#endif
  double precision :: out(64) = 0, in(64) = 0
  integer :: rank, ranks, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE_PRECISION, in, 3, MPI_DOUBLE_PRECISION, &
                     MPI_COMM_WORLD, error)
  call MPI_Type_vector(4, 2, 3, MPI_DOUBLE_PRECISION, strided, error)
  call MPI_Type_commit(strided, error)
  call MPI_Bcast(out, 2, strided, 1, MPI_COMM_WORLD, error)
  call MPI_Irecv(in, 9, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &
                 request, error)
  call MPI_Send(out, 7, MPI_DOUBLE_PRECISION, mod(rank + 1, ranks), 42, MPI_COMM_WORLD, error)
  call MPI_Wait(request, status, error)
  call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), 0, half, error)
  call MPI_Barrier(half, error)
  call MPI_Finalize(error)
end program
