! Region markers for Fortran. Compile this file with your program, and link with the flags that
! `perfctr config --libs` prints. Trailing blanks are not part of a name.
module perfctr
  use, intrinsic :: iso_c_binding, only: c_char, c_int, c_null_char
  implicit none
  private
  public :: perfctr_marker_start, perfctr_marker_stop

  interface
    integer(c_int) function start_in_c(name) bind(C, name="perfctr_marker_start")
      import :: c_char, c_int
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function stop_in_c(name) bind(C, name="perfctr_marker_stop")
      import :: c_char, c_int
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

contains

  ! `status` is 0, or -1 if the marker was ignored: no name, or a stop with no start.
  subroutine perfctr_marker_start(name, status)
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: status
    integer :: answer
    answer = start_in_c(trim(name)//c_null_char)
    if (present(status)) status = answer
  end subroutine

  subroutine perfctr_marker_stop(name, status)
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: status
    integer :: answer
    answer = stop_in_c(trim(name)//c_null_char)
    if (present(status)) status = answer
  end subroutine

end module
