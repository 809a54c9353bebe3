! Scopes from Fortran. Copy the module into your own program.
!
!     gfortran scopes.f90 $(pkg-config --libs floodline) -o heat
!     floodline run -- ./heat
!     floodline analyze
module floodline
    use, intrinsic :: iso_c_binding, only: c_char, c_double, c_null_char
    implicit none
    private
    public :: floodline_begin, floodline_end, floodline_counter, floodline_mark

    interface
        subroutine c_begin(name) bind(c, name="floodline_begin")
            import :: c_char
            character(kind=c_char), intent(in) :: name(*)
        end subroutine

        subroutine floodline_end() bind(c, name="floodline_end")
        end subroutine

        subroutine c_counter(name, number) bind(c, name="floodline_counter")
            import :: c_char, c_double
            character(kind=c_char), intent(in) :: name(*)
            real(c_double), value :: number
        end subroutine

        subroutine c_mark(text) bind(c, name="floodline_mark")
            import :: c_char
            character(kind=c_char), intent(in) :: text(*)
        end subroutine
    end interface

contains

    subroutine floodline_begin(name)
        character(*), intent(in) :: name
        call c_begin(trim(name) // c_null_char)
    end subroutine

    subroutine floodline_counter(name, number)
        character(*), intent(in) :: name
        real(c_double), intent(in) :: number
        call c_counter(trim(name) // c_null_char, number)
    end subroutine

    subroutine floodline_mark(text)
        character(*), intent(in) :: text
        call c_mark(trim(text) // c_null_char)
    end subroutine
end module

program heat
    use, intrinsic :: iso_c_binding, only: c_double
    use floodline
    implicit none
    integer, parameter :: cells = 2**18, steps = 40
    real(c_double), allocatable :: rod(:), change(:)
    integer :: i, step

    call floodline_begin("setup")
    allocate(rod(cells), change(cells - 2))
    do i = 1, cells
        rod(i) = mod(i, 100)
    end do
    call floodline_end()

    call floodline_begin("solve")
    do step = 1, steps
        call floodline_begin("relax")
        change = (rod(:cells - 2) + rod(3:)) / 2 - rod(2:cells - 1)
        rod(2:cells - 1) = rod(2:cells - 1) + change / 2
        call floodline_end()
        call floodline_counter("residual", sum(change**2))
        call floodline_counter("step", real(step, c_double))
    end do
    call floodline_end()
    call floodline_mark("solved")

    print "(a, f0.2)", "the middle of the rod is at ", rod(cells / 2)
end program
