! The twin of mpi_ring.c for the standard ABI. That has no Fortran binding, but it fixes every
! handle's value, so a program can call the C functions itself.
program ring
  use iso_c_binding
  implicit none
  integer(c_intptr_t), parameter :: world = int(z'101'), double = int(z'214'), sum = int(z'21')
  integer(c_intptr_t), parameter :: in_place = 1, none = 0
  integer(c_int), parameter :: any_source = -1, any_tag = -2
  real(c_double) :: out(64) = 0, in(64) = 0
  integer(c_intptr_t) :: strided, request, half
  integer(c_int) :: rank, ranks, status(8)

  ! The test renames these to the C functions in the object file.
  call mpi_init(%val(none), %val(none))
  call mpi_comm_rank(%val(world), rank)
  call mpi_comm_size(%val(world), ranks)
  call mpi_allreduce(%val(in_place), in, %val(5), %val(double), %val(sum), %val(world))
  call mpi_allgather(%val(in_place), %val(0), %val(double), in, %val(3), %val(double), %val(world))
  call mpi_type_vector(%val(4), %val(2), %val(3), %val(double), strided)
  call mpi_type_commit(strided)
  call mpi_bcast(out, %val(2), %val(strided), %val(1), %val(world))
  call mpi_irecv(in, %val(9), %val(double), %val(any_source), %val(any_tag), %val(world), request)
  call mpi_send(out, %val(7), %val(double), %val(mod(rank + 1, ranks)), %val(42), %val(world))
  call mpi_wait(request, status)
  call mpi_comm_split(%val(world), %val(mod(rank, 2)), %val(0), half)
  call mpi_barrier(%val(half))
  call mpi_finalize()
end program
