! gfortran -O2 $(perfctr config --fortran) solver.f90 -o solver $(perfctr config --libs)
! perfctr -g TIME -m ./solver
!
! With OpenACC, OpenMP offload or CUDA Fortran, the same markers measure the GPU's work.
program solver
  use perfctr
  implicit none
  integer, parameter :: n = 100000
  double precision, allocatable :: u(:)
  character(len=16) :: phase = "sweep"
  integer :: sweep

  allocate (u(n), source=0d0)
  u(1) = 1
  call perfctr_marker_start("solve")
  do sweep = 1, 100
    call perfctr_marker_start(phase)
    u(2:n - 1) = (u(1:n - 2) + u(3:n))/2
    call perfctr_marker_stop(phase)
  end do
  call perfctr_marker_stop("solve")
  print "(f6.4)", u(2)
end program
