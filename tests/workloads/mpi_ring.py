"""The twin of mpi_ring.c."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
out, received = array("d", [0] * 64), array("d", [0] * 64)
world.Allreduce(MPI.IN_PLACE, [received, 5, MPI.DOUBLE])
world.Allgather(MPI.IN_PLACE, [received, 3, MPI.DOUBLE])
world.Bcast([out, 2, MPI.DOUBLE.Create_vector(4, 2, 3).Commit()], 1)
request = world.Irecv([received, 9, MPI.DOUBLE])
world.Send([out, 7, MPI.DOUBLE], (world.rank + 1) % world.size, 42)
request.Wait(MPI.Status())
world.Split(world.rank % 2).Barrier()
