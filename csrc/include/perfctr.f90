! Region markers for Fortran. Compile this file with your program, and link with the flags that
! `perfctr config --libs` prints. Trailing blanks are not part of a name.
module perfctr
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_float, c_int, c_int32_t, c_int64_t, &
    c_null_char
  implicit none
  private
  public :: perfctr_marker_start, perfctr_marker_stop, perfctr_marker_work

  interface
    integer(c_int) function start_in_c(name) bind(C, name="perfctr_marker_start")
      import :: c_char, c_int
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function stop_in_c(name) bind(C, name="perfctr_marker_stop")
      import :: c_char, c_int
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function work_in_c(unit, amount) bind(C, name="perfctr_marker_work")
      import :: c_char, c_double, c_int
      character(kind=c_char), intent(in) :: unit(*)
      real(c_double), value :: amount
    end function
  end interface

  interface perfctr_marker_work
    module procedure work_real64, work_real32, work_int64, work_int32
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

  ! `status` is 0, or -1 if the unit or the amount was refused.
  subroutine work_real64(unit, amount, status)
    character(len=*), intent(in) :: unit
    real(c_double), intent(in) :: amount
    integer, intent(out), optional :: status
    integer :: answer
    answer = work_in_c(trim(unit)//c_null_char, amount)
    if (present(status)) status = answer
  end subroutine

  subroutine work_real32(unit, amount, status)
    character(len=*), intent(in) :: unit
    real(c_float), intent(in) :: amount
    integer, intent(out), optional :: status
    call work_real64(unit, real(amount, c_double), status)
  end subroutine

  subroutine work_int64(unit, amount, status)
    character(len=*), intent(in) :: unit
    integer(c_int64_t), intent(in) :: amount
    integer, intent(out), optional :: status
    call work_real64(unit, real(amount, c_double), status)
  end subroutine

  subroutine work_int32(unit, amount, status)
    character(len=*), intent(in) :: unit
    integer(c_int32_t), intent(in) :: amount
    integer, intent(out), optional :: status
    call work_real64(unit, real(amount, c_double), status)
  end subroutine

end module
